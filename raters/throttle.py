"""Count attempts by IP address. The counters are in the database, the only state that web processes share."""

import math
from datetime import timedelta

from django.conf import settings
from django.db import connection
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from evolgan_core.db.write_queue import acquire_write_lock
from raters.models import Attempt
from studies.models import Study

WINDOW = timedelta(minutes=5)
# 20 bits of an HMAC. Thousands of addresses share each value, so it identifies none of them even with the secret key.
KEY_LENGTH = 5
DELETE_EXPIRED_SQL = "DELETE FROM raters_attempt WHERE expires_at <= %s"
INCREMENT_SQL = """
    INSERT INTO raters_attempt ("key", "count", expires_at) VALUES (%s, 1, %s)
    ON CONFLICT ("key") DO UPDATE SET "count" = raters_attempt."count" + 1 RETURNING "count"
"""


def _get_attempt_key(request: HttpRequest, action: str) -> str:
    # Our proxy appends only the last entry. The client controls those before it.
    forwarded_for = request.headers.get("X-Forwarded-For", "") if settings.BEHIND_PROXY else ""
    ip_address = forwarded_for.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", "")
    return salted_hmac(action, ip_address, algorithm="sha256").hexdigest()[:KEY_LENGTH]


def count_attempt(request: HttpRequest, action: str) -> int:
    """Record an attempt at `action`. Return the number of attempts from this IP address in the current window."""
    now = timezone.now()
    expires_at = connection.ops.adapt_datetimefield_value(now + WINDOW)
    with acquire_write_lock(), connection.cursor() as cursor:
        cursor.execute(DELETE_EXPIRED_SQL, [connection.ops.adapt_datetimefield_value(now)])
        cursor.execute(INCREMENT_SQL, [_get_attempt_key(request, action), expires_at])
        return cursor.fetchall()[0][0]


def get_lockout_seconds(request: HttpRequest, action: str, max_attempt_count: int) -> int:
    """Return the time left in this IP address's window if it has reached `max_attempt_count`, and otherwise 0."""
    attempt = Attempt.objects.filter(key=_get_attempt_key(request, action), count__gte=max_attempt_count).first()
    return max(0, math.ceil((attempt.expires_at - timezone.now()).total_seconds())) if attempt else 0


def is_enrolment_throttled(request: HttpRequest, study: Study) -> bool:
    """Record an enrolment attempt. Return whether this IP address has exceeded `enrolments_per_address`."""
    return count_attempt(request, f"enrol in {study.key}") > study.spec.recruitment.enrolments_per_address


def reset_attempts(request: HttpRequest, action: str) -> None:
    Attempt.objects.filter(key=_get_attempt_key(request, action)).delete()
