"""Provoke the form's errors and warnings. Each error marks a field, and no text uses file or command syntax."""

import re
from html import unescape

import pytest
from django.conf import settings
from django.urls import reverse
from django.utils.html import strip_tags

from console.study_form import layout
from console.study_form.presets import load_presets
from generation.models import Dataset
from studies.images.image_set import SceneContext
from studies.lifecycle import close_study, open_study, set_sealed
from tests.support.forms import StudyFormClient, create_imported_upload, list_scene_keys

INTERNAL_SYNTAX = re.compile(
    r"`|(?<![\w-])--\w|\w\[\d+\]|\[\[|\[[a-z]+\]|\w = |\b[a-z]+_[a-z_]+\b|\b(?:rating|recruitment|analysis)\.[a-z]"
    r"|\bmodels add\b|\b[Ss]eed(?:ed|ing| under)\b|\bString\b|\bpattern\b|\b(?:own|upload):\w|\.toml\b|TOML"
)
# The name of a parameter in SONA's own URLs, and timm's names of models.
EXTERNAL_NAMES = re.compile(r"survey_code=|\w+\.\w+_in1k")
SOURCE_PATTERNS = (
    "console/study_form/*.py",
    "console/study_design.py",
    "studies/seeding/*.py",
    "studies/spec/fields.py",
    "studies/spec/recruitment.py",
    "studies/spec/schema.py",
    "studies/images/merging.py",
    "generation/stimuli/evolgan_source.py",
)
# These need a plug-in, or a design of millions of cells.
UNPROVOKED_CODES = {"unknown_size", "too_many_scenes", "too_many_votes"}
# The form always gives prompts as a list.
UNPROVOKED_CODES |= {"invalid_type"}
# The form reads no table of scores.
UNPROVOKED_CODES |= {"duplicate_metric", "missing_directory", "missing_column", "unreadable", "too_large"}
SECOND_SEARCH = {"evolgan[2].dataset": "flowers", "evolgan[2].budgets": "5"}
MANY_VALUES = ", ".join(map(str, range(2, 52)))
CRITERION = {"criteria[1].text": "Which?", "criteria[1].key": "a", "criteria[1].primary": "on"}
EXITS = "recruitment.exits"

# Each case is the changes to the form, and the name of the field that must be marked.
GENERATOR_CASES = [
    ({"slug": ""}, "slug"),
    ({"slug": "a b"}, "slug"),
    ({"slug": "evolved"}, "slug"),
    ({"title": "x" * 201}, "title"),
    ({"title": "a\0b"}, "title"),
    ({"mode": "contest"}, "mode"),
    ({"compare": "some"}, "compare"),
    ({"rating.language": "xx"}, "rating.language"),
    ({"rating.checks": "51"}, "rating.checks"),
    ({"rating.min_scale": "big"}, "rating.min_scale"),
    ({"evolgan[1].seeds": "many"}, "evolgan[1].seeds"),
    ({"evolgan[1].budgets": "1,500"}, "evolgan[1].budgets"),
    ({"evolgan[1].budgets": MANY_VALUES + ", 99"}, "evolgan[1].budgets"),
    ({"evolgan[1].budgets": "1"}, "compare"),
    ({"evolgan[1].dataset": "absent"}, "evolgan[1].dataset"),
    ({"evolgan[1].scorer": "absent"}, "evolgan[1].scorer"),
    ({"evolgan[1].dataset": "cats", "evolgan[1].scorer": "realism"}, "evolgan[1].scorer"),
    ({"evolgan[1].truncation": "0.5"}, "evolgan[1].truncation"),
    ({"evolgan[1].scorer": "clip"}, "evolgan[1].prompts"),
    ({"evolgan[1].prompts": "a dog"}, "evolgan[1].prompts"),
    ({"evolgan[1].steps": "4"}, "evolgan[1].steps"),
    ({"evolgan[1].class_label": "1"}, "evolgan[1].class_label"),
    ({"evolgan[1].dataset": "conditional", "evolgan[1].scorer": ""}, "evolgan[1].class_label"),
    ({"evolgan[1].name": "left"}, "evolgan[1].name"),
    ({"evolgan[2].dataset": "cats", "evolgan[2].name": "flowers"}, "evolgan[2].name"),
    ({"evolgan[1].budgets": MANY_VALUES, "evolgan[1].alphas": MANY_VALUES}, "evolgan[1].budgets"),
    ({"evolgan[1].budgets": MANY_VALUES, "evolgan[1].alphas": "0 1", "compare": "all"}, "compare"),
    ({"evolgan[1].budgets": MANY_VALUES, "evolgan[1].seeds": "30000"}, "compare"),
    ({"compare": "named"}, "named"),
    ({"compare": "named", "named": "flowers"}, "named"),
    ({"compare": "named", "named": "flowers vs absent"}, "named"),
    ({"compare": "named", "named": "flowers vs flowers"}, "named"),
    ({"compare": "named", "named": "flowers vs " + "x" * 201}, "named"),
    ({"compare": "named", "named": "flowers vs cats", "evolgan[2].dataset": "cats"}, "named"),
    (SECOND_SEARCH | {"primary": "flowers/realism/b5/a0 vs flowers/realism/b40/a0"}, "primary"),
    (SECOND_SEARCH | {"vote_budget": "1"}, "vote_budget"),
    ({"analysis.reference": "absent"}, "analysis.reference"),
    (CRITERION | {"criteria[1].primary": ""}, "criteria[1].primary"),
    (CRITERION | {"rating.question": "Which?"}, "rating.question"),
    (CRITERION | {"criteria[2].text": "Which?", "criteria[2].key": "A"}, "criteria[2].key"),
    ({"questions[1].text": "Age?"}, "questions[1].key"),
    ({"recruitment.id_parameter": "id"}, "recruitment.via"),
    ({"recruitment.via": "platform"}, "recruitment.id_parameter"),
    ({"recruitment.via": "sona"}, f"{EXITS}.completed.url"),
    ({f"{EXITS}.completed.url": "example"}, f"{EXITS}.completed.url"),
    ({f"{EXITS}.completed.code": "A", f"{EXITS}.no_consent.code": "A"}, f"{EXITS}.no_consent.code"),
]
UPLOAD_CASES = [
    ({"images[1].folder": "upload:absent"}, "images[1].folder"),
    ({"images[1].conditions": []}, "images[1].conditions"),
    ({"images[1].conditions": ["ours"]}, "compare"),
    ({"compare": "baseline"}, "images[1].baseline"),
    ({"images[1].baseline": "absent"}, "images[1].baseline"),
    ({"images[2].folder": "upload:renders"}, "images[2].name"),
    ({"images[2].folder": "upload:prompted"}, "images[2].name"),
    ({"images[2].folder": "upload:prompted", "images[2].name": "other"}, "images[1].folder"),
    ({"images[2].folder": "upload:unrelated", "compare": "named", "named": "ours vs unrelated"}, "named"),
]
SEARCH_CHANGE_CASES = [
    ({"rating.question": "Which is worse?"}, "rating.question"),
    (CRITERION, "criteria[1].text"),
    ({"ratings_per_pair": "1"}, "ratings_per_pair"),
    ({"evolgan[1].budgets": "3"}, "evolgan[1].budgets"),
    ({"evolgan[1].budgets": "3, 5, 7", "evolgan[1].seeds": "1"}, "evolgan[1].seeds"),
    ({"evolgan[1].dataset": "flowers-256", "evolgan[1].name": "flowers"}, "evolgan[1].dataset"),
    ({"compare": "all"}, "compare"),
    ({"vote_budget": "2"}, "vote_budget"),
]
IMAGE_CHANGE_CASES = [
    ({"images[1].baseline": "quokka"}, "images[1].baseline"),
    ({"images[1].folder": "upload:replaced"}, "images[1].folder"),
    ({"images[1].folder": "upload:unrelated"}, "images[1].folder"),
    ({"images[1].folder": "upload:incomplete"}, "images[1].folder"),
    ({"images[1].folder": "upload:small"}, "images[1].folder"),
]


def get_visible_text(html):
    """Return the page's text, with the attributes that are shown or announced."""
    attributes = re.findall(r'(?:aria-label|placeholder|title|alt)="([^"]*)"', html)
    return unescape(" ".join([strip_tags(html.replace("><", "> <")), *attributes]))


def find_internal_syntax(response):
    text = EXTERNAL_NAMES.sub("", get_visible_text(response.text))
    return [text[max(0, match.start() - 60) : match.end() + 40] for match in INTERNAL_SYNTAX.finditer(text)]


def get_declared_codes():
    paths = (path for pattern in SOURCE_PATTERNS for path in settings.ASSETS_DIR.glob(pattern))
    source = "\n".join(path.read_text(encoding="utf-8") for path in paths)
    return set(re.findall(r'(?:code=|ErrorDetail\(\s*.+?,\s+)"([a-z_]+)"', source))


@pytest.fixture
def provoked_codes(monkeypatch):
    codes, get_form_message = set(), layout.get_form_message
    monkeypatch.setattr(layout, "get_form_message", lambda detail: codes.add(detail.code) or get_form_message(detail))
    return codes


@pytest.fixture
def uploads(db):
    keys = list_scene_keys(4)
    contexts = dict.fromkeys(keys, SceneContext("A prompt"))
    create_imported_upload("renders", ["ours", "rival"], keys)
    create_imported_upload("prompted", ["ours", "rival"], keys, contexts=contexts)
    create_imported_upload("replaced", ["original", "quokka"], keys, 32, contexts)
    create_imported_upload("unrelated", ["unrelated"], ["other"])
    create_imported_upload("incomplete", ["incomplete"], keys[:2], 32)
    create_imported_upload("small", ["small"], keys)
    Dataset.objects.create(name="conditional", title="A conditional generator", size=32, class_count=10, provenance={})


def test_every_error_marks_its_field_and_uses_no_internal_syntax(
    admin_client, make_study, make_evolgan_study, uploads, provoked_codes
):
    search_study, image_study = make_evolgan_study(budgets=[3, 5]), make_study(scenes=4)
    open_study(search_study, "test")
    search_url, image_url = (reverse("change-study", args=[study.slug]) for study in (search_study, image_study))
    cases_by_url = {
        "/new-study/?dataset=flowers": GENERATOR_CASES,
        "/new-study/?pictures=renders": UPLOAD_CASES,
        search_url: SEARCH_CHANGE_CASES,
        image_url: IMAGE_CHANGE_CASES,
    }
    unmarked_cases, excerpts = [], []
    for url, cases in cases_by_url.items():
        form = StudyFormClient(admin_client, url)
        for changes, field_name in cases:
            response = form.submit_action("save", changes)
            description = response.text.partition(f'id="{field_name}-description"')[2].partition("</div>")[0]
            if "errorlist" not in description:
                unmarked_cases.append((changes, response.context and response.context["form"].error_summary))
            excerpts += find_internal_syntax(response)

    # These errors belong to the whole form.
    close_study(search_study, "test")
    set_sealed(image_study, "test", True)
    for url, action, changes in [
        (search_url, "save", {"evolgan[1].seeds": "3"}),
        (search_url, "save", {"spec_digest": "stale"}),
        (image_url, "preview", {}),
        ("/new-study/?dataset=flowers", "remove evolgan[1]", {}),
    ]:
        response = StudyFormClient(admin_client, url).submit_action(action, changes)
        assert response.context["form"].error_summary
        excerpts += find_internal_syntax(response)
    assert (unmarked_cases, excerpts, get_declared_codes() - provoked_codes) == ([], [], UNPROVOKED_CODES)


def test_no_warning_summary_or_help_text_uses_internal_syntax(admin_client, make_study, uploads):
    study, leaderboard = make_study(scenes=4), make_study(scenes=2, slug="ranked", mode="leaderboard", compare="all")
    close_study(leaderboard, "test")
    study_url, leaderboard_url = (reverse("change-study", args=[item.slug]) for item in (study, leaderboard))
    create_imported_upload("numbat", ["numbat"], list_scene_keys(4), 32)

    excerpts = []
    for url, changes, expected_text in [
        (study_url, {"trials_per_rater": "40"}, "too few scenes"),
        (study_url, {"ratings_per_pair": "9", "rating.language": "fr"}, "exploratory"),
        (leaderboard_url, {"images[1].folder": "upload:numbat"}, "will open it again"),
        (leaderboard_url, {"images[1].folder": "upload:numbat"}, "are left out"),
        (leaderboard_url, {"images[2].folder": "upload:unrelated"}, "No condition of unrelated"),
    ]:
        response = StudyFormClient(admin_client, url).submit_action("save", changes)
        assert expected_text in response.text
        excerpts += find_internal_syntax(response)
    queries = ["", "pictures=absent", f"clone={study.slug}", *(f"preset={name}" for name in load_presets())]
    for url in [*(f"/new-study/?{query}" for query in queries), "/planner/", "/planner/?votes=0", "/planner/?votes=99"]:
        excerpts += find_internal_syntax(admin_client.get(url))
    assert excerpts == []
