"""Completion codes appear only where they belong."""

import pytest
from django.urls import reverse

from evolgan_core.errors import UserError
from raters.summaries import get_payment_rows
from studies.lifecycle import open_study
from studies.models import Study
from tests.raters.helpers import read_shared_files
from tests.support.rater_client import RaterClient
from tests.support.transfers import capture_command

pytestmark = pytest.mark.django_db(transaction=True)
EXITS = {"completed": {"code": "C1SECRET"}, "no_consent": {"url": "https://example.org/credit?token=C2SECRET"}}


@pytest.fixture
def study(make_study):
    return make_study(scenes=4, recruitment={"via": "prolific", "exits": EXITS})


def test_payment_list_and_search_use_the_code_that_the_rater_was_shown(study, admin_client):
    finished, unfinished = (RaterClient(study, f"?PROLIFIC_PID={name}") for name in ("p1", "p2"))
    finished.answer_trials()

    def search_raters(text):
        html = admin_client.get(reverse("raters", args=[study.slug]), {"q": text}).text
        return [rater_client.rater.pseudonym in html for rater_client in (finished, unfinished)]

    assert "C1SECRET" in finished.get_page_html()
    assert [row[:2] for row in get_payment_rows(study)] == [("p1", "C1SECRET"), ("p2", "")]
    assert (search_raters("c1secret"), search_raters(finished.rater.completion_code)) == ([True, False], [False, False])


def test_exports_and_packs_omit_completion_codes_and_an_import_cannot_open_without_them(study, tmp_path):
    assert b"SECRET" not in read_shared_files(study, tmp_path)

    assert "Enter them before opening it" in capture_command("import", tmp_path / "pack.zip", "--slug", "copy")
    with pytest.raises(UserError, match="were withheld from its pack"):
        open_study(Study.objects.get(slug="copy"), "test")


def test_seeding_the_exported_study_file_keeps_the_stored_exits(study, tmp_path):
    capture_command("export", study.slug, "--out", tmp_path)

    assert "no new pairs" in capture_command("seed", tmp_path / "study.toml")
    assert Study.objects.get().spec.recruitment.exits == study.spec.recruitment.exits
