"""The file store in a bucket of MinIO, SeaweedFS, Amazon S3 or the like."""

import base64
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Self
from urllib.parse import parse_qsl, unquote, urlsplit

from scrapy_nhsa.core.disks import full_disk_message
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.extras import require
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.redact import redact
from scrapy_nhsa.core.tls import certificate_advice
from scrapy_nhsa.storage.errors import StorageError, StorageOutage
from scrapy_nhsa.storage.files_base import FileStore, MissingFileError, checked

CONNECT_SECONDS = 10
REPLY_SECONDS = 60
EXAMPLE = "s3://KEY:SECRET@bucket/prefix?endpoint=http://host:9000"
DEFAULT_REGION = "us-east-1"
_ABSENT = {"NoSuchKey", "NoSuchBucket"}
_BAD_CREDENTIALS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken"}
_PATH_STYLE_REFUSED = {"SecondLevelDomainForbidden", "PathStyleDomainForbidden"}
_VIRTUAL_HOSTED = (".aliyuncs.com", ".myqcloud.com", ".tencentcos.cn")
"""Alibaba's OSS and Tencent's COS take the bucket only as a part of the host name."""


class S3Files(FileStore):
    """A `FileStore` in an S3 bucket, which is made at the first write if it is not there."""

    local = False

    def __init__(self, client: Any, bucket: str, prefix: str) -> None:
        self._client = client
        self._bucket = bucket
        self._prefix = prefix and f"{prefix}/"
        self.address = f"s3://{bucket}/{prefix}".rstrip("/")

    @classmethod
    def from_options(cls, options: Options) -> Self:
        """What the URL leaves out comes from Scrapy's `AWS_*` settings."""
        invalid = SettingError(
            f"NHSA_FILES_URL must look like {EXAMPLE} (percent-encode / ? # in the secret), "
            "or be empty for the data folder"
        )
        try:
            url = urlsplit(options.text("NHSA_FILES_URL", ""))
            query = dict(parse_qsl(url.query))
            endpoint = query.get("endpoint") or options.text("AWS_ENDPOINT_URL", "")
            host = urlsplit(endpoint).hostname or ""
        except ValueError:
            raise invalid from None
        bucket = url.netloc.rpartition("@")[2]
        stray = query.keys() - {"endpoint", "region", "addressing"} or "@" in url.path
        if url.scheme != "s3" or not bucket or ":" in bucket or stray:
            raise invalid
        key = unquote(url.username or "") or options.text("AWS_ACCESS_KEY_ID", "")
        secret = unquote(url.password or "") or options.text("AWS_SECRET_ACCESS_KEY", "")
        if not (key and secret):  # Left to itself, botocore would ask a cloud's metadata address.
            raise SettingError(
                f"NHSA_FILES_URL needs credentials: write them as in {EXAMPLE}, "
                "or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
            )
        require("botocore", extra="s3")
        from botocore.config import Config
        from botocore.exceptions import BotoCoreError
        from botocore.session import Session

        region = query.get("region") or options.text("AWS_REGION_NAME") or DEFAULT_REGION
        addressing = query.get("addressing") or _addressing(host, bucket)
        try:
            client = Session().create_client(
                "s3",
                aws_access_key_id=key,
                aws_secret_access_key=secret,
                aws_session_token=options.text("AWS_SESSION_TOKEN", "") or None,
                endpoint_url=endpoint or None,
                region_name=region,
                config=Config(
                    connect_timeout=CONNECT_SECONDS,
                    read_timeout=REPLY_SECONDS,
                    retries={"mode": "standard", "total_max_attempts": 2},
                    s3={"addressing_style": addressing},
                    defaults_mode="standard",  # `auto` would ask the metadata address too.
                    # Many servers other than Amazon's refuse the newer checksum trailers.
                    request_checksum_calculation="when_required",
                    response_checksum_validation="when_required",
                ),
            )
        except (ValueError, BotoCoreError):
            raise invalid from None
        return cls(client, bucket, unquote(url.path).strip("/"))

    def put(self, path: str, data: bytes) -> None:
        # The server checks the bytes against it, and a bucket with Object Lock demands it.
        md5 = base64.b64encode(hashlib.md5(data, usedforsecurity=False).digest()).decode()
        where = self._where(path) | {"ContentMD5": md5}
        with self._guard(path):
            try:
                self._client.put_object(**where, Body=data)
            except self._client.exceptions.NoSuchBucket:
                self._make_bucket()
                self._client.put_object(**where, Body=data)

    def get(self, path: str) -> bytes:
        with self._guard(path):
            return bytes(self._client.get_object(**self._where(path))["Body"].read())

    def delete(self, path: str) -> None:
        with suppress(MissingFileError), self._guard(path):
            self._client.delete_object(**self._where(path))

    def paths(self, folder: str) -> Iterator[str]:
        """Pages by marker, which every server knows. Not all give the newer listing's token."""
        marker = ""
        with suppress(MissingFileError), self._guard(folder):
            while True:
                page = self._list(Prefix=f"{self._prefix}{folder}/", Marker=marker)
                keys = [entry["Key"] for entry in page.get("Contents", [])]
                yield from (key.removeprefix(self._prefix) for key in keys if key[-1] != "/")
                if not page.get("IsTruncated"):
                    return
                before, marker = marker, page.get("NextMarker") or (keys or [marker])[-1]
                if marker == before:
                    raise StorageError(f"{self.address} lists only a part of {folder}/")

    def ping(self) -> None:
        with suppress(MissingFileError), self._guard(""):
            self._list(Prefix=self._prefix, MaxKeys=1)

    def close(self) -> None:
        self._client.close()

    def _list(self, **query: object) -> dict[str, Any]:
        page: dict[str, Any] = self._client.list_objects(Bucket=self._bucket, **query)
        if "Name" not in page:  # To botocore, any web page is a success, also for a write.
            endpoint = self._client.meta.endpoint_url
            raise StorageError(f"{endpoint} (NHSA_FILES_URL) does not answer as S3 does")
        return page

    def _where(self, path: str) -> dict[str, str]:
        return {"Bucket": self._bucket, "Key": self._prefix + checked(path)}

    def _make_bucket(self) -> None:
        region, errors = self._client.meta.region_name, self._client.exceptions
        place = {"CreateBucketConfiguration": {"LocationConstraint": region}}
        with suppress(errors.BucketAlreadyOwnedByYou, errors.BucketAlreadyExists):
            self._client.create_bucket(
                Bucket=self._bucket, **({} if region == DEFAULT_REGION else place)
            )

    @contextmanager
    def _guard(self, path: str) -> Iterator[None]:
        from botocore import exceptions

        server = f"{self.address} at {self._client.meta.endpoint_url} (NHSA_FILES_URL)"
        try:
            yield
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
            if code in _ABSENT:
                raise MissingFileError(f"there is no file {path} in {self.address}") from error
            if status == 507:
                raise StorageError(full_disk_message(server)) from error
            message = error.response.get("Error", {}).get("Message", "")
            raise _refusal(server, status, code, message) from error
        except exceptions.ParamValidationError as error:
            raise SettingError(f"NHSA_FILES_URL: {self._bucket!r} is no bucket name") from error
        except exceptions.BotoCoreError as error:
            cause = type(error).__name__ + certificate_advice(error, "AWS_CA_BUNDLE")
            raise StorageOutage(f"cannot reach {server}: {cause}") from error


def _addressing(host: str, bucket: str) -> str:
    """The addressing style for an endpoint, where the URL names none."""
    if not host.endswith(_VIRTUAL_HOSTED):
        return "auto"
    if host.startswith(f"{bucket}."):
        raise SettingError(
            f"the endpoint of NHSA_FILES_URL must not hold the bucket: "
            f"write {host.removeprefix(f'{bucket}.')} in place of {host}"
        )
    return "virtual"


def _refusal(server: str, status: int, code: str, message: str) -> StorageError:
    """The error for a server's refusal, in its own words. One that may pass is an outage."""
    said = redact(f"{code}: {message}".strip(": ") or f"HTTP {status}")
    if status >= 500 or status in (408, 429) or code in ("RequestTimeout", "SlowDown"):
        return StorageOutage(f"{server} failed: {said}")
    if code in _BAD_CREDENTIALS or status == 401:
        return StorageError(f"{server} refused the credentials: {said}")
    advice = " (add &addressing=virtual to the URL)" if code in _PATH_STYLE_REFUSED else ""
    if code == "AccessDenied":
        advice = (
            " (the key needs GetObject, PutObject, DeleteObject and ListBucket; without the last, "
            "a file that is merely absent is denied too)"
        )
    return StorageError(f"{server} refused: {said}{advice}")
