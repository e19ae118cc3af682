# The S3 servers that compose.yaml can run as its service `s3`. S3_SERVER in .env chooses one.
# Each keeps its own volume, since neither reads the other's files.
services:
  seaweedfs:
    image: ${SEAWEEDFS_IMAGE:-chrislusf/seaweedfs:4.48}
    # It has no fsync for S3 writes. With this attribute, the file system syncs each write itself.
    entrypoint: [sh, -c, 'chattr -R +S /data; exec /entrypoint.sh "$$@"', sh]
    command:
      - server
      - -dir=/data
      # Its master, volume server and filer ask for no password, so only S3 leaves the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=9000
      - -s3.port.iceberg=0
      - -s3.port.lance=0
      - -s3.iam=false
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.max=1000  # Volumes of 1 GB, each made when it is needed.
    environment:
      AWS_ACCESS_KEY_ID: nhsa
      AWS_SECRET_ACCESS_KEY: ${S3_PASSWORD:?run make-env.sh}
      # The gRPC port beside S3's cannot be closed. Without a key, it lets anyone add an identity.
      WEED_JWT_FILER_SIGNING_KEY: ${S3_PASSWORD:?run make-env.sh}
    volumes: [seaweedfs:/data]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://s3:9000/healthz"]

  minio:
    image: ${MINIO_IMAGE:-minio/minio:RELEASE.2025-09-07T16-13-09Z}
    command: [minio, server, /data]
    environment:
      MINIO_ROOT_USER: nhsa
      MINIO_ROOT_PASSWORD: ${S3_PASSWORD:?run make-env.sh}
      MINIO_BROWSER: "off"
      MINIO_UPDATE: "off"
    volumes: [minio:/data]
    healthcheck:
      test: [CMD, curl, --fail, --silent, "http://s3:9000/minio/health/cluster"]
