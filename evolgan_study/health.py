"""The health endpoints: /health for a load balancer, and /health/all for a monitor.

They are middleware so that a probe needs neither an allowed host name nor HTTPS. They report only "ok" or "failing".
"""

import logging
import shutil
from collections.abc import Callable
from contextlib import suppress

from django.conf import settings
from django.core.files.storage import default_storage
from django.db import connection
from django.http import HttpRequest, HttpResponse, JsonResponse

from evolgan_study.celery import app
from generation.models import Job, Worker

logger = logging.getLogger(__name__)

MIN_FREE_DISK_BYTES = 100 * 2**20
HEADERS = {"Cache-Control": "no-store"}

type RequestHandler = Callable[[HttpRequest], HttpResponse]


def check_database() -> bool:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return True


def check_storage() -> bool:
    # An unavailable storage raises another error, so FileNotFoundError shows that it responds.
    with suppress(FileNotFoundError):
        default_storage.open("health").close()
    return True


def check_broker() -> bool:
    with app.connection_for_write() as broker_connection:
        broker_connection.connect()
    return True


def check_disk() -> bool:
    return shutil.disk_usage(settings.DATA_DIR).free >= MIN_FREE_DISK_BYTES


def check_workers() -> bool:
    """A worker is required only while a job is unfinished."""
    return Worker.objects.alive().exists() or not Job.objects.unfinished().exists()


# The keys are public: they are the keys of the JSON response of /health/all.
HEALTH_CHECKS: dict[str, Callable[[], bool]] = {
    "database": check_database,
    "storage": check_storage,
    "broker": check_broker,
    "disk": check_disk,
    "workers": check_workers,
}


def _get_status(component: str) -> str:
    try:
        return "ok" if HEALTH_CHECKS[component]() else "failing"
    except Exception as error:
        logger.warning("The health check of the %s failed: %s", component, error)
        return "failing"


class HealthCheckMiddleware:
    def __init__(self, get_response: RequestHandler) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if request.path == "/health":
            status = _get_status("database")
            return HttpResponse(f"{status}\n", "text/plain", 200 if status == "ok" else 503, headers=HEADERS)
        if request.path == "/health/all":
            statuses = {component: _get_status(component) for component in HEALTH_CHECKS}
            return JsonResponse(statuses, status=503 if "failing" in statuses.values() else 200, headers=HEADERS)
        return self.get_response(request)
