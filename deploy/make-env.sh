#!/bin/sh
# Writes .env beside this script, with random passwords. It never replaces one that is there.
set -eu
file="$(dirname "$0")/.env"
if [ -e "$file" ]; then
    echo "$file is there already, and the stores may depend on its passwords." >&2
    exit 1
fi
umask 077
for name in REDIS_PASSWORD MONGO_PASSWORD MINIO_PASSWORD NHSA_API_TOKEN NHSA_SECRET_KEY; do
    echo "$name=$(od -An -N20 -tx1 /dev/urandom | tr -d ' \n')"
done > "$file"
echo "Wrote $file. Keep a copy somewhere safe: backups do not hold it."
