"""Browse a study's scenes, each with the images of all its conditions. A sealed study shows none."""

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from console.permissions import Actor
from console.services.gallery import get_gallery_page
from console.views.decorators import study_view
from studies.models import Study


@study_view()
def list_scenes(request: HttpRequest, study: Study) -> HttpResponse:
    gallery = None
    if not study.sealed:
        actor = Actor.from_user(request.user)
        gallery = get_gallery_page(actor, study, request.GET.get("tag", ""), request.GET.get("page", "1"))
    return render(request, "analytics/gallery.html", {"study": study, "tab": "gallery", "gallery": gallery})
