"""Check that an accepted study works, and that a rejected one stores nothing."""

from contextlib import contextmanager

from django.apps import apps
from django.db import transaction

from backups.study_tables import PACKED_MODELS
from studies.lifecycle import open_study, set_sealed
from studies.models import Study
from tests.support.rater_client import RaterClient, post_enrolment
from tests.support.transfers import export_texts


def get_row_counts():
    return [model.objects.count() for model in [*PACKED_MODELS, apps.get_model("generation.Job")]]


@contextmanager
def roll_back_on_success():
    """After an exception the rows remain, so that the caller can check what was stored."""
    savepoint = transaction.savepoint_create()
    yield
    transaction.savepoint_rollback(savepoint)


def assert_study_works(study, admin_client):
    set_sealed(study, "test", False)
    if study.state != Study.State.CLOSED:
        open_study(study, "test")
    answers = {f"q_{question.key}": [*question.choices, "x"][0] for question in study.spec.questions}
    entry = {"query": "?id=fuzz", "consent": study.spec.rating.consent_version, **answers}
    if post_enrolment(study, **entry).status_code == 302:
        rater_client = RaterClient(study, **entry)
        rater_client.answer_trials(2)
        rater_client.get_page_html()
    study_url = study.get_absolute_url()
    for url in (
        "/",
        study_url,
        *(study_url + tab for tab in ("raters/", "pairs/", "change/")),
        *(f"{study_url}raters/{rater.pseudonym}/" for rater in study.raters.all()[:1]),
    ):
        assert admin_client.get(url).status_code == 200
    export_texts(study.slug)
