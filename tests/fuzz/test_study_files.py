import pytest
import tomli_w

from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_study_file
from studies.spec.toml import format_study_file, read_study_file
from tests.fuzz.harness import get_error_message, run_fuzz_cases
from tests.fuzz.mutations import VALUES, mutate_bytes, mutate_values
from tests.fuzz.study_checks import assert_study_works, get_row_counts, roll_back_on_success
from tests.support.images import CONDITIONS, write_image_directory
from tests.support.transfers import POPULATED_STUDY_OPTIONS

STUDY = {
    **{
        key: POPULATED_STUDY_OPTIONS[key] for key in ("title", "rating", "questions", "recruitment", "trials_per_rater")
    },
    "slug": "fuzzed",
    "mode": "leaderboard",
    "vote_budget": 3,
    "criteria": POPULATED_STUDY_OPTIONS["criteria"],
    "analysis": {"reference": "original", "prior": "pwcmp", "scenes": "fixed"},
    "primary": [["quokka", "original"]],
    "compare": [["quokka", "original"], ["named/realism/b2/a0", "named"]],
    "diversity": {"sample": 2},
    "images": [{"folder": "renders", "baseline": "original"}],
    "evolgan": [
        {"dataset": "flowers", "name": "named", "scorer": "realism", "budgets": [2], "alphas": [0], "seeds": 2}
    ],
}
STUDY["recruitment"] = STUDY["recruitment"] | {
    "reservation_minutes": 5,
    "enrolments_per_address": 10**6,
    "exits": {"completed": {"code": "C", "url": "https://example.org/{id}"}},
}
# TOML has no null, and 32,768 seeds are allowed but slow.
TOML_VALUES = [value for value in VALUES if value not in (None, [None], 2**15)]


def test_mutated_study_file_is_seeded_completely_or_rejected(db, tmp_path, admin_client):
    write_image_directory(tmp_path / "renders", CONDITIONS[:2], 4, 8)
    path = tmp_path / "study.toml"

    def seed_mutated_file(rng):
        if rng.random() < 0.3:
            path.write_bytes(mutate_bytes(rng, tomli_w.dumps(STUDY).encode()))
        else:
            path.write_text(tomli_w.dumps(mutate_values(rng, STUDY, TOML_VALUES)), encoding="utf-8")
        with roll_back_on_success():
            study = seed_study_file(COMMAND_LINE_ACTOR, path).study
            assert_study_works(study, admin_client)
            assert format_study_file(study.spec)

    run_fuzz_cases(80, seed_mutated_file, get_row_counts)


@pytest.mark.parametrize(
    "text",
    [
        "a = " + "[" * 10**6,
        "a = " + "{a = " * 10**5,
        "a" + ".a" * 10**6 + " = 1",
        "[a" + ".a" * 10**6 + "]",
        "ratings_per_pair = " + "9" * 10**6,
        "ratings_per_pair = 0x" + "f" * 10**6,
        "x" * 10**6 + " = 1",
        "".join(f"key{index} = 1\n" for index in range(50_000)),
    ],
    ids=lambda text: text[:24],
)
def test_study_file_that_is_expensive_to_parse_is_rejected(tmp_path, text):
    (tmp_path / "study.toml").write_text(text)

    assert get_error_message(lambda: read_study_file(tmp_path / "study.toml"))
