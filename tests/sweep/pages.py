"""Build a request for every route of the site, from the rows of populate_database and populate_leaderboard."""

import secrets
from dataclasses import dataclass

from django.urls import reverse

from analytics.exports.dictionary import CSV_FILES
from analytics.exports.documents import TEXT_FILES
from generation.models import Dataset, DatasetSamples, Job, TrainedScorer, Training, Tuning, Upload
from studies.lifecycle import publish_leaderboard
from studies.models import Scene, Stimulus
from tests.support.rater_client import RaterClient
from tests.support.routes import get_named_routes

DOWNLOAD_NAMES = [*CSV_FILES, *TEXT_FILES, "scores.pdf", "manuscript.zip", "record.zip"]
LEADERBOARD_ROUTES = ("study", "pairs", "gallery", "results", "raters", "downloads", "preview", "preview-rate")
JSON_POST_ROUTES = {"upcoming", "preview-upcoming", "vote"}
# These perform an action and redirect to one of the other pages.
ACTION_ROUTES = {
    "act",
    "act-on-job",
    "act-on-metric",
    "act-on-rater",
    "delete-dataset",
    "delete-scorer",
    "delete-upload",
    "logout",
    "more",
}


@dataclass(frozen=True)
class PageRequest:
    url: str
    # With a payload, the request is a JSON POST.
    payload: dict | None = None

    def fetch(self, client):
        if self.payload is None:
            response = client.get(self.url)
        else:
            response = client.post(self.url, self.payload, "application/json")
        assert response.status_code == 200, (self.url, response.status_code)
        assert sum(map(len, response)), self.url


def build_entry_query(study):
    id_parameter = study.spec.recruitment.id_parameter_name
    return f"?{id_parameter}={secrets.token_hex(12)}" if id_parameter else ""


def enrol_rater(study):
    return RaterClient(study, build_entry_query(study))


def build_page_requests(study, admin_client):
    rater_client, stimulus = enrol_rater(study), Stimulus.objects.filter(wave__study=study).first()
    trial_token, scene = rater_client.get_trial_tokens()[0], Scene.objects.exclude(references=[]).first()
    preview_token = admin_client.post(reverse("preview-upcoming", args=[study.slug])).json()["trials"][0]["token"]
    publish_leaderboard(study, "simulation")
    upload = Upload.objects.last()
    default_kwargs = {
        "slug": study.slug,
        "key": study.key,
        "token": rater_client.rater.token,
        "pseudonym": study.raters.first().pseudonym,
        "trial": trial_token,
        "side": "left",
        "outcome": "no_consent",
    }
    kwargs_by_route = {
        "account": {"pk": study.members.first().pk},
        "dataset": {"name": Dataset.objects.last().name},
        "leaderboard": {"key": study.leaderboard_key},
        "pair-preview": {"pk": Job.objects.filter(kind=Job.Kind.PREVIEW).last().pk},
        "preview-picture": {"trial": preview_token},
        "reference": {"pk": scene.pk, "slug": scene.study.slug},
        "sample": {"key": DatasetSamples.objects.last().sample_keys[0]},
        "scorer": {"name": TrainedScorer.objects.last().name},
        "scorer-file": {"name": TrainedScorer.objects.last().name},
        "stimulus": {"pk": stimulus.pk},
        "thumbnail": {"pk": stimulus.pk, "size": 128},
        "reference-thumbnail": {"pk": scene.pk, "slug": scene.study.slug, "index": 0, "size": 128},
        "training": {"pk": Training.objects.last().pk},
        "tuning": {"pk": Tuning.objects.first().pk},
        "tuning-file": {"pk": Tuning.objects.exclude(finished_at=None).first().pk, "name": "synthetic.csv"},
        "upload": {"name": upload.name},
        "upload-thumbnail": {"name": upload.name, "digest": upload.job.result["thumbnails"][0], "size": 128},
    }
    vote_payload = {"trial": trial_token, "choices": ["left"] * rater_client.criterion_count}
    requests = {
        name: PageRequest(
            reverse(name, kwargs={key: (default_kwargs | kwargs_by_route.get(name, {}))[key] for key in parameters}),
            vote_payload if name in JSON_POST_ROUTES else None,
        )
        for name, parameters in get_named_routes()
        if name not in {*ACTION_ROUTES, "download"}
    }
    requests |= {name: PageRequest(requests[name].url + build_entry_query(study)) for name in ("enter", "leave")}
    requests["study form"] = PageRequest(f"{reverse('new-study')}?dataset=flowers")
    requests["clone"] = PageRequest(f"{reverse('new-study')}?clone={study.slug}")
    # With several criteria, a figure's name starts with a criterion's key.
    figure_prefix = f"{study.criteria.first().key}-" if rater_client.criterion_count > 1 else ""
    for name in DOWNLOAD_NAMES:
        file_name = figure_prefix + name if name.endswith(".pdf") else name
        requests[name] = PageRequest(reverse("download", args=[study.slug, file_name]))
    return requests


def build_leaderboard_requests(study):
    """Return a request for each page that criteria, tags or references affect, with and without its filters."""
    urls = {name: reverse(name, args=[study.slug]) for name in LEADERBOARD_ROUTES}
    urls["leaderboard"] = reverse("leaderboard", args=[study.leaderboard_key])
    for name in ("results", "gallery", "leaderboard"):
        urls[f"{name} by tag"] = f"{urls[name]}?criterion=alignment&tag=category:category1"
    urls["rater"] = reverse("rater", args=[study.slug, study.raters.first().pseudonym])
    urls["reference"] = reverse("reference", args=[study.slug, study.scenes.first().pk]) + "?index=1"
    urls["rate"] = reverse("rate", args=[RaterClient(study).rater.token])
    urls["clone"] = f"{reverse('new-study')}?clone={study.slug}"
    urls |= {name: reverse("download", args=[study.slug, name]) for name in (*CSV_FILES, *TEXT_FILES)}
    return {f"leaderboard: {name}": PageRequest(url) for name, url in urls.items()}
