"""All settings, read from the environment. docs/deployment.md lists the variables."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import environ
from django.core.exceptions import ImproperlyConfigured
from django.utils.csp import CSP

from evolgan_core.paths import get_data_directory
from evolgan_study import embedded, scaled_out, sqlite
from evolgan_study.static_files import compute_directory_digest

env = environ.Env()


def _read_niceness(name: str, default: int) -> int:
    text = env.str(name, "").strip() or str(default)
    if not (text.isdecimal() and int(text) <= 19):
        raise ImproperlyConfigured(f"{name} must be an integer from 0 to 19, not {text!r}.")
    return int(text)


def _read_positive_integer(name: str, default: int) -> int:
    text = env.str(name, "").strip() or str(default)
    if not (text.isdecimal() and int(text) > 0):
        raise ImproperlyConfigured(f"{name} must be a positive integer, not {text!r}.")
    return int(text)


PACKAGE_DIR = Path(__file__).resolve().parent
# A wheel holds the templates and static files inside the package; a checkout has them beside it.
ASSETS_DIR = PACKAGE_DIR if (PACKAGE_DIR / "templates").is_dir() else PACKAGE_DIR.parent
DATA_DIR = embedded.create_private_directory(get_data_directory())

DEBUG = False
# Not read through `env`, which treats a value that starts with $ as a reference to another variable.
SECRET_KEY_IS_SHARED = bool(_shared_key := os.environ.get("EVOLGAN_SECRET_KEY"))
SECRET_KEY = _shared_key or embedded.read_or_create_secret(DATA_DIR / "secret-key.txt", 48)

PUBLIC_URL = env.str("EVOLGAN_PUBLIC_URL", "").rstrip("/")
_public_url = urlsplit(PUBLIC_URL)
if PUBLIC_URL and (_public_url.scheme not in ("http", "https") or not _public_url.hostname or _public_url.path):
    raise ImproperlyConfigured(f"EVOLGAN_PUBLIC_URL must look like https://study.example.org, not {PUBLIC_URL!r}.")
ALLOWED_HOSTS = ["localhost", "127.0.0.1", "[::1]", *env.list("EVOLGAN_ALLOWED_HOSTS", default=[])]
if PUBLIC_URL:
    ALLOWED_HOSTS.append(_public_url.hostname)
    CSRF_TRUSTED_ORIGINS = [PUBLIC_URL]
# The web server supports only plain HTTP, so an https URL implies a reverse proxy.
BEHIND_PROXY = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = _public_url.scheme == "https"
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT, SECURE_SSL_HOST = True, _public_url.netloc
    # Browsers' preload lists require a max-age of a year, so the effect of these settings ends after 30 days.
    SECURE_HSTS_SECONDS, SECURE_HSTS_INCLUDE_SUBDOMAINS, SECURE_HSTS_PRELOAD = 30 * 24 * 3600, True, True

DATABASES: dict[str, Any] = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DATA_DIR / "db.sqlite3"}}
if env.str("DATABASE_URL", ""):
    DATABASES["default"] = env.db_url("DATABASE_URL")
if DATABASES["default"].get("ENGINE") == "django.db.backends.sqlite3":
    DATABASES["default"]["OPTIONS"] = sqlite.get_connection_options(sqlite.install_driver())
elif DATABASES["default"].get("ENGINE") == "django.db.backends.postgresql":
    DATABASES["default"]["OPTIONS"] = scaled_out.POSTGRESQL_OPTIONS | DATABASES["default"].get("OPTIONS", {})
else:
    raise ImproperlyConfigured("DATABASE_URL must start with postgres:// or sqlite://.")
DATABASES["default"].update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=True)

MEDIA_ROOT = DATA_DIR / "files"
STORAGES: dict[str, Any] = {
    "default": {"BACKEND": "evolgan_core.storage.filesystem.DurableStorage"},
    "staticfiles": {"BACKEND": "whitenoise.storage.CompressedStaticFilesStorage"},
}
STORAGE_URL = env.str("EVOLGAN_STORAGE_URL", "")
if STORAGE_URL:
    STORAGES["default"] = scaled_out.get_bucket_storage_config(STORAGE_URL, env.str("AWS_ENDPOINT_URL", ""))
# One process is just enough for 1,000 active raters, but not for further enrolments at the same time.
WEB_PROCESSES = _read_positive_integer("EVOLGAN_WEB_PROCESSES", 2)
# Threads wait for commits and for the bucket. On SQLite their number also limits the votes in one group commit, and on
# PostgreSQL each takes one of the server's connections.
WEB_THREADS = _read_positive_integer(
    "EVOLGAN_WEB_THREADS", 12 if "postgresql" in DATABASES["default"]["ENGINE"] else 24
)

FILE_UPLOAD_HANDLERS = [
    "console.uploading.AdminOnlyUploadHandler",
    "django.core.files.uploadhandler.TemporaryFileUploadHandler",
]
# Not the system's temporary directory, which may be in memory: an upload can be several gigabytes.
FILE_UPLOAD_TEMP_DIR = str(embedded.create_private_directory(DATA_DIR / "incoming"))
DATA_UPLOAD_MAX_NUMBER_FIELDS = 5000

STATIC_URL = "/static/"
STATIC_ROOT = DATA_DIR / "static" / compute_directory_digest(ASSETS_DIR / "static")
STATICFILES_DIRS = [ASSETS_DIR / "static"]

CELERY_BROKER_URL = env.str("CELERY_BROKER_URL", "")
CELERY_BROKER_TRANSPORT_OPTIONS: dict[str, Any]
if not CELERY_BROKER_URL:
    CELERY_BROKER_URL = "filesystem://localhost//"
    CELERY_BROKER_TRANSPORT = "evolgan_study.transport:Transport"
    CELERY_BROKER_TRANSPORT_OPTIONS = {
        **dict.fromkeys(("data_folder_in", "data_folder_out", "control_folder"), str(DATA_DIR / "queue")),
        "polling_interval": 0.1,
    }
elif "://" not in CELERY_BROKER_URL:
    raise ImproperlyConfigured("CELERY_BROKER_URL must look like redis://:password@host:6379/0.")
else:
    # An unavailable broker must delay a request, or a worker's maintenance, by a few seconds at most.
    CELERY_BROKER_TRANSPORT_OPTIONS = {"max_retries": 0, "socket_connect_timeout": 2, "socket_timeout": 5}
    CELERY_BROKER_USE_SSL = scaled_out.get_broker_tls_options(CELERY_BROKER_URL)
CELERY_TASK_IGNORE_RESULT = True
CELERY_TASK_PUBLISH_RETRY = False
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_HIJACK_ROOT_LOGGER = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
CELERY_BROKER_CONNECTION_RETRY_ON_STARTUP = True
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
JOB_CELERY_APP = "evolgan_study.celery.app"
# Named here because `generation` cannot import `console` or `analytics`.
SEEDING_JOB_HANDLER = "console.seeding_job.run_seeding_job"
SCORER_EVALUATOR = "analytics.scorer_accuracy.evaluate_margins"
# The functions that may run once a scorer is trained, by the name in its FollowUp.
SCORER_FOLLOW_UPS = {"next_round": "console.next_round_job.run_next_round_follow_up"}
# The web server has priority when it shares a CPU with a worker.
WORKER_NICENESS = _read_niceness("EVOLGAN_WORKER_NICENESS", 10)
JOB_LEASE_SECONDS = _read_positive_integer("EVOLGAN_LEASE_SECONDS", 20)

# Not read through `env`, for the same reason as the secret key.
PROLIFIC_API_TOKEN = os.environ.get("PROLIFIC_API_TOKEN", "").strip()
PROLIFIC_API_URL = env.str("PROLIFIC_API_URL", "") or "https://api.prolific.com/api/v1/"

# Implementations of studies.sources.StimulusSource. A study's conditions are created in this order.
STIMULUS_SOURCES = [
    "generation.stimuli.evolgan_source.EvolganSource",
    "studies.directory_source.DirectorySource",
]

INSTALLED_APPS = [
    "evolgan_study.server",
    "console",
    "raters",
    "generation",
    "studies",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "evolgan_study.health.HealthCheckMiddleware",
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.csp.ContentSecurityPolicyMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "evolgan_study.middleware.OutageMiddleware",
]
SECURE_CSP: dict[str, list[str]] = {
    "default-src": [CSP.NONE],
    "script-src": [CSP.SELF],
    "connect-src": [CSP.SELF],
    "img-src": [CSP.SELF, "data:", "blob:"],
    "base-uri": [CSP.NONE],
    "form-action": [CSP.SELF],
    "style-src": [CSP.SELF],
    "font-src": [CSP.SELF],
    "frame-ancestors": [CSP.NONE],
}
ROOT_URLCONF = "evolgan_study.urls"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [ASSETS_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]

LOGIN_URL = LOGOUT_REDIRECT_URL = "login"
LOGIN_REDIRECT_URL = "overview"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator", "OPTIONS": {"min_length": 10}},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
]

LANGUAGE_CODE = "en"
LOCALE_PATHS = [DATA_DIR / "locale"]
TIME_ZONE = "UTC"

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {
        "redacting": {
            "()": "evolgan_study.log_redaction.RedactingFormatter",
            "format": "%(asctime)s %(levelname)s %(message)s",
        }
    },
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "redacting"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}, "huggingface_hub": {"level": "ERROR"}},
}
