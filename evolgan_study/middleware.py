"""Respond with 503 while the database, the storage or the process pool is unavailable."""

from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin
from django.utils.log import log_response

from evolgan_core.outages import describe_outage, is_outage
from raters.framing import allow_framing

RETRY_SECONDS = "5"


@allow_framing
def render_unavailable(method: str | None) -> HttpResponse:
    """A page reloads through the Refresh header. The rating page's script retries votes and image requests."""
    headers = {"Retry-After": RETRY_SECONDS, "Cache-Control": "no-store"}
    headers |= {"Refresh": RETRY_SECONDS} if method == "GET" else {}
    return HttpResponse(render_to_string("503.html"), status=503, headers=headers)


def render_outage(request: HttpRequest, error: Exception) -> HttpResponse:
    """Log one line per request. A traceback for each retry of a thousand browsers would obscure the cause."""
    response = render_unavailable(request.method)
    log_response("%s", describe_outage(error), response=response, request=request)
    return response


class OutageMiddleware(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        return render_outage(request, error) if is_outage(error) else None
