"""The storage backend for a private S3-compatible bucket. The web server and the workers read it; browsers never do."""

import errno
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from typing import Any

from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError
from django.conf import settings
from django.core.files import File
from django.core.files.base import ContentFile
from storages.backends.s3 import S3Storage
from storages.utils import clean_name

from evolgan_core.outages import StorageUnavailableError

MAX_IN_MEMORY_BYTES = 16 * 2**20
CLIENT_CONFIG = Config(
    connect_timeout=5,
    read_timeout=30,
    max_pool_connections=64,
    retries={"mode": "standard", "total_max_attempts": 3},
    # Many compatible servers reject the checksum trailers that boto would otherwise add.
    request_checksum_calculation="when_required",
    response_checksum_validation="when_required",
)


class BucketStorage(S3Storage):
    """Raises OSError like a file system: FileNotFoundError for a missing file, StorageUnavailableError in an outage."""

    def __init__(self, **options: Any) -> None:
        super().__init__(client_config=CLIENT_CONFIG, **options)

    @cached_property
    def connection(self) -> Any:
        """Shared by all threads, as boto's clients allow. django-storages would spend 250 ms on one per thread."""
        return super().connection

    @property
    def _client(self) -> Any:
        return self.connection.meta.client

    def _get_object_key(self, name: str) -> str:
        return self._normalize_name(clean_name(name))

    @contextmanager
    def _convert_errors(self, name: str) -> Iterator[None]:
        try:
            yield
        except (BotoCoreError, ClientError) as error:
            if isinstance(error, ClientError) and error.response["Error"].get("Code") == "NoSuchKey":
                raise FileNotFoundError(errno.ENOENT, "No such file in the bucket", name) from None
            raise StorageUnavailableError(
                errno.EIO, f"The bucket is unavailable ({error})", f"s3://{self.bucket_name}"
            ) from None

    def _open(self, name: str, mode: str = "rb") -> File:
        # One request. django-storages makes three, and keeps a file of any size in memory.
        buffer = tempfile.SpooledTemporaryFile(MAX_IN_MEMORY_BYTES, dir=str(settings.FILE_UPLOAD_TEMP_DIR))  # noqa: SIM115
        with self._convert_errors(name):
            shutil.copyfileobj(
                self._client.get_object(Bucket=self.bucket_name, Key=self._get_object_key(name))["Body"], buffer
            )
        buffer.seek(0)
        return File(buffer, name)

    def _save(self, name: str, content: File) -> str:
        with self._convert_errors(name):
            if content.size > MAX_IN_MEMORY_BYTES:
                return super()._save(name, content)
            # django-storages would start a thread pool for each image.
            self._client.put_object(
                Bucket=self.bucket_name, Key=self._get_object_key(name), Body=b"".join(content.chunks())
            )
            return name

    def exists(self, name: str) -> bool:
        with self._convert_errors(name):
            return super().exists(name)

    def delete(self, name: str) -> None:
        with self._convert_errors(name):
            super().delete(name)

    def listdir(self, name: str) -> tuple[list[str], list[str]]:
        with self._convert_errors(name):
            return super().listdir(name)

    def is_public(self) -> bool:
        """Whether an anonymous client can read a file or list the keys. The check also verifies write access."""
        name = self.save("privacy-check", ContentFile(b"Is this private?"))
        anonymous_client = self.unsigned_connection.meta.client
        try:
            for request in (
                partial(anonymous_client.head_object, Key=self._get_object_key(name)),
                partial(anonymous_client.list_objects_v2, Prefix=self._get_object_key(name)),
            ):
                with suppress(ClientError):
                    request(Bucket=self.bucket_name)
                    return True
            return False
        finally:
            self.delete(name)
