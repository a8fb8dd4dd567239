"""Decorators and helpers that the staff views share."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.cache import never_cache

from console.permissions import Actor, require_admin
from evolgan_core.errors import UserError
from evolgan_core.files.encodings import get_content_type
from studies.images.storage import read_image_bytes
from studies.models import Study

type View = Callable[..., HttpResponseBase]


def study_view(*, admin: bool = False) -> Callable[[View], View]:
    """Replace the URL's slug with a study that the user may see. A UserError is shown on the study's page."""

    def decorator(view: View) -> View:
        @wraps(view)
        def wrapper(request: HttpRequest, slug: str, **kwargs: Any) -> HttpResponseBase:
            study = get_object_or_404(Study.objects.visible_to(request.user), slug=slug)
            if admin:
                require_admin(Actor.from_user(request.user))
            try:
                return view(request, study, **kwargs)
            except UserError as error:
                flash_user_error(request, error)
                return redirect(study)

        return login_required(never_cache(wrapper))

    return decorator


def admin_view(view: View) -> View:
    """Restrict `view` to admins. A UserError is shown on the referring page after a POST, else on the overview."""

    @wraps(view)
    def wrapper(request: HttpRequest, **kwargs: Any) -> HttpResponseBase:
        require_admin(Actor.from_user(request.user))
        try:
            response = view(request, **kwargs)
        except UserError as error:
            flash_user_error(request, error)
            response = redirect(get_referrer_path(request) if request.method == "POST" else "overview")
        response.setdefault("Cache-Control", "no-store")
        return response

    return login_required(wrapper)


def get_referrer_path(request: HttpRequest) -> str:
    """Return the Referer header if it points to this site, otherwise "/"."""
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, {request.get_host()}) else "/"


def get_site_url(request: HttpRequest) -> str:
    return settings.PUBLIC_URL or request.build_absolute_uri("/")


def serve_image(digest: str) -> HttpResponse:
    try:
        content = read_image_bytes(digest)
    except FileNotFoundError:
        raise Http404 from None
    return HttpResponse(content, content_type=get_content_type(content))


def flash_user_error(request: HttpRequest, error: UserError) -> None:
    # A path names a study-file key or a command-line option, which staff pages do not show.
    messages.error(request, "\n".join(detail.message for detail in error.errors))
