"""The WSGI handler. Votes and trial images, which are nearly all requests, take a shorter path than the rest.

Their views use no session, cookie or static file, so only the middleware that sets security headers runs. The rest, the
URL resolver and Django's request signals would cost more CPU time than the views themselves.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from django.core.handlers.exception import convert_exception_to_response
from django.core.handlers.wsgi import WSGIHandler, WSGIRequest
from django.db import close_old_connections
from django.http import HttpRequest, HttpResponse
from django.middleware.clickjacking import XFrameOptionsMiddleware
from django.middleware.csp import ContentSecurityPolicyMiddleware
from django.middleware.security import SecurityMiddleware

from evolgan_core.outages import is_outage
from evolgan_study.middleware import render_outage
from raters.urls import urlpatterns

FAST_PATH_URL_NAMES = ("vote", "picture")


def _call_view(
    view: Callable[..., HttpResponse], parse_path: Callable[[str], Any], request: HttpRequest
) -> HttpResponse:
    request.get_host()  # Raises DisallowedHost, as CommonMiddleware would.
    try:
        return view(request, **parse_path(request.path_info[1:]).groupdict())
    except Exception as error:
        if not is_outage(error):
            raise
        return render_outage(request, error)


class FastPathHandler(WSGIHandler):
    def __init__(self) -> None:
        super().__init__()
        self._routes: list[tuple[Callable[[str], Any], Callable[[HttpRequest], Any]]] = []
        for url in urlpatterns:
            if url.name in FAST_PATH_URL_NAMES:
                parse_path = url.pattern.regex.fullmatch
                call_view = convert_exception_to_response(partial(_call_view, url.callback, parse_path))
                middleware = SecurityMiddleware(ContentSecurityPolicyMiddleware(XFrameOptionsMiddleware(call_view)))
                self._routes.append((parse_path, convert_exception_to_response(middleware)))

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:  # type: ignore[override]
        path = environ["PATH_INFO"][1:]
        for parse_path, get_response in self._routes:
            if parse_path(path):
                response = get_response(WSGIRequest(environ))
                break
        else:
            return super().__call__(environ, start_response)
        if response.status_code >= 500:
            # The connection is not checked before each request, so a broken one fails one, which the page retries.
            close_old_connections()
        content = response.content
        headers = [*response.items(), ("Content-Length", str(len(content)))]
        start_response(f"{response.status_code} {response.reason_phrase}", headers)
        return [content]
