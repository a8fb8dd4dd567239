"""Settings helpers for the scaled-out configuration: PostgreSQL, Redis and a bucket, shared by several machines."""

import ssl
from typing import Any
from urllib.parse import parse_qs, urlsplit

from django.core.exceptions import ImproperlyConfigured

# With these keepalives, each side detects a dead peer within about 30 s, and the server then releases its locks.
POSTGRESQL_OPTIONS = {
    "connect_timeout": 5,
    "keepalives_idle": 15,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    # synchronous_commit: regardless of the server's default, a commit is on disk before a vote is acknowledged.
    "options": (
        "-c synchronous_commit=on -c tcp_keepalives_idle=15 -c tcp_keepalives_interval=5 -c tcp_keepalives_count=3"
    ),
}
MISSING_SECRET_KEY_MESSAGE = (
    "EVOLGAN_SECRET_KEY is not set. Machines that share a bucket need the same key, or a session from one is invalid "
    "on the others. Generate one with: openssl rand -hex 32"
)


def get_broker_tls_options(url: str) -> dict[str, Any] | None:
    """Return Celery's `broker_use_ssl`. Without it, kombu accepts any certificate from a rediss:// server.

    `ssl_` parameters in `url` replace the result, and redis-py then verifies unless `ssl_cert_reqs` disables that.
    """
    parts = urlsplit(url)
    if parts.scheme != "rediss":
        return None
    # kombu disables verification for a value that it does not recognize.
    for value in parse_qs(parts.query).get("ssl_cert_reqs", []):
        if value not in ("required", "optional", "none", "CERT_REQUIRED", "CERT_OPTIONAL", "CERT_NONE"):
            raise ImproperlyConfigured(
                f"CELERY_BROKER_URL must set ssl_cert_reqs to required, optional or none, not {value!r}."
            )
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED}


def get_bucket_storage_config(url: str, endpoint_url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    if parts.scheme != "s3" or not parts.netloc or parts.query or {"@", ":"} & set(parts.netloc):
        # The message omits `url`, which may contain credentials.
        raise ImproperlyConfigured(
            "EVOLGAN_STORAGE_URL must look like s3://bucket or s3://bucket/prefix. "
            "Set the server in AWS_ENDPOINT_URL, and the credentials in AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY."
        )
    if endpoint_url and urlsplit(endpoint_url).scheme not in ("http", "https"):
        raise ImproperlyConfigured(f"AWS_ENDPOINT_URL must look like https://s3.example.org, not {endpoint_url!r}.")
    options = {"bucket_name": parts.netloc, "location": parts.path.strip("/"), "endpoint_url": endpoint_url or None}
    return {"BACKEND": "evolgan_core.storage.s3.BucketStorage", "OPTIONS": options}
