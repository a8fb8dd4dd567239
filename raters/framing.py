"""Let recruitment platforms embed raters' pages in a frame."""

from collections.abc import Callable

from django.conf import settings
from django.http import HttpResponse
from django.views.decorators.clickjacking import xframe_options_exempt
from django.views.decorators.csp import csp_override


def allow_framing[**P](view: Callable[P, HttpResponse]) -> Callable[P, HttpResponse]:
    """Omit X-Frame-Options and the policy's `frame-ancestors` directive from the responses of `view`."""
    policy = {name: sources for name, sources in settings.SECURE_CSP.items() if name != "frame-ancestors"}
    return xframe_options_exempt(csp_override(policy)(view))
