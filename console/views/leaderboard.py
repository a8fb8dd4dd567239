"""The public, read-only page of a study's ranking."""

from http import HTTPStatus

from django.http import Http404, HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from console.services.leaderboard import get_public_ranking
from evolgan_core.errors import UserError

RETRY_SECONDS = "3"


# A copy in a browser or a proxy would outlive unpublishing.
@never_cache
@require_safe
def show_leaderboard(request: HttpRequest, key: str) -> HttpResponse:
    try:
        ranking = get_public_ranking(None, key, request.GET.get("criterion", ""), request.GET.get("tag", ""))
    except UserError:
        raise Http404 from None
    # Without the request, the template cannot show a signed-in user, and the page sets no cookie.
    html = render_to_string("leaderboard/ranking.html", {"title": ranking.title, "leaderboard": ranking.leaderboard})
    headers = {"X-Robots-Tag": "noindex"}
    if ranking.leaderboard is None:
        return HttpResponse(html, status=HTTPStatus.ACCEPTED, headers=headers | {"Refresh": RETRY_SECONDS})
    return HttpResponse(html, headers=headers)
