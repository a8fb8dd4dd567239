import copy
import re
import tomllib

import pytest

from evolgan_core.errors import UserError
from studies.spec import recruitment, schema
from studies.spec.errors import get_blocks
from studies.spec.toml import parse_spec

OUTCOMES = ("completed", "failed_checks", "no_consent", "incompatible_device")
TOP_LEVEL = ""
# Each block's header, its path in VALID_SPEC and the keys that it accepts.
EXPECTED_BLOCKS = {
    TOP_LEVEL: ((), schema.StudySpec.model_fields),
    "[rating]": (("rating",), schema.Rating.model_fields),
    "[[criteria]]": (("criteria", 0), schema.CriterionBlock.model_fields),
    "[analysis]": (("analysis",), schema.AnalysisBlock.model_fields),
    "[[questions]]": (("questions", 0), schema.Question.model_fields),
    "[recruitment]": (("recruitment",), recruitment.Recruitment.model_fields),
    "[recruitment.exits]": (("recruitment", "exits"), OUTCOMES),
    **{
        f"[recruitment.exits.{outcome}]": (("recruitment", "exits", outcome), recruitment.Exit.model_fields)
        for outcome in OUTCOMES
    },
    "[diversity]": (("diversity",), schema.DiversityBlock.model_fields),
    "[[evolgan]]": (("evolgan", 0), schema.EvolganBlock.model_fields),
    "[[images]]": (("images", 0), schema.ImagesBlock.model_fields),
}
ALL_KEYS = sorted({key for _, keys in EXPECTED_BLOCKS.values() for key in keys})
VALID_SPEC = {
    "slug": "s",
    "rating": {},
    "criteria": [{"key": "quality", "text": "Better?"}],
    "analysis": {},
    "questions": [{"key": "age", "text": "Age?"}],
    "recruitment": {"exits": {outcome: {} for outcome in OUTCOMES}},
    "diversity": {},
    "evolgan": [{"dataset": "flowers"}],
    "images": [{"folder": "renders"}],
}


def get_errors(data):
    with pytest.raises(UserError) as caught:
        parse_spec(data)
    return caught.value.errors


def get_error_for_extra_key(header, key):
    block = data = copy.deepcopy(VALID_SPEC)
    block_path, _ = EXPECTED_BLOCKS[header]
    for part in block_path:
        block = block[part]
    block[key] = 1
    (error,) = get_errors(data)
    assert error.path == (*block_path, key)
    return error


def get_named_headers(message):
    headers = set(re.findall(r"\[+[\w.]+\]+", message))
    return headers | {TOP_LEVEL} if "at the top of the file" in message else headers


def get_accepting_headers(key):
    return {header for header, (_, keys) in EXPECTED_BLOCKS.items() if key in keys}


def test_expected_blocks_cover_the_schema():
    assert {block.header if block.names else TOP_LEVEL for block in get_blocks().values()} == set(EXPECTED_BLOCKS)
    assert parse_spec(VALID_SPEC).slug == "s"


@pytest.mark.parametrize("header", EXPECTED_BLOCKS)
def test_hint_for_every_misplaced_key_names_the_blocks_that_accept_it(header):
    for key in set(ALL_KEYS) - set(EXPECTED_BLOCKS[header][1]):
        error = get_error_for_extra_key(header, key)

        assert (error.code, get_named_headers(error.message)) == ("misplaced_key", get_accepting_headers(key)), key


@pytest.mark.parametrize("header", EXPECTED_BLOCKS)
def test_hint_for_every_misspelt_key_suggests_a_key_where_it_is_valid(header):
    _, valid_keys = EXPECTED_BLOCKS[header]
    for key in ALL_KEYS:
        for misspelt_key in (key.upper(), f"{key}x", key[0] + key):
            error = get_error_for_extra_key(header, misspelt_key)

            assert error.code == "unknown_key"
            local_match = re.fullmatch(r"Unknown key\. Did you mean (\w+)\?", error.message)
            if key in valid_keys:
                assert local_match[1] == key
            elif local_match:
                assert local_match[1] in valid_keys
            else:
                assert error.message.startswith(f"Unknown key. A similar key, {key}, belongs ")
                assert get_named_headers(error.message) == get_accepting_headers(key)


def test_key_that_resembles_no_other_gets_no_hint():
    assert get_error_for_extra_key("[rating]", "zzz").message == "Unknown key."


@pytest.mark.parametrize(
    ("text", "expected_path", "expected_code"),
    [
        ("[[evolgan]]", ("evolgan", 0, "dataset"), "missing"),
        ("[[images]]", ("images", 1, "folder"), "missing"),
        ('[[questions]]\nkey = "a"', ("questions", 0, "text"), "missing"),
        ('[[evolgan]]\ndataset = "a"\nbudgets = [1, 0]', ("evolgan", 0, "budgets", 1), "invalid"),
        ('[[images]]\nfolder = "b"\nname = "a b"', ("images", 1, "name"), "invalid"),
        ('[[images]]\nfolder = "b"\npairing = "random"\nprompts = "p.csv"', ("images", 1, "pairing"), "conflict"),
        ('[questions]\nkey = "a"', ("questions",), "invalid_type"),
        (
            '[[questions]]\nkey = "a"\ntext = "A"\n[[questions]]\nkey = "A"\ntext = "B"',
            ("questions", 1, "key"),
            "duplicate_key",
        ),
        ('[[criteria]]\nkey = "a"\ntext = " "', ("criteria", 0, "text"), "invalid"),
        ('[[criteria]]\nkey = "a"\ntext = "A"\n' * 2, ("criteria", 1, "key"), "duplicate_key"),
        ("".join(f'[[criteria]]\nkey = "c{index}"\ntext = "A"\n' for index in range(9)), ("criteria",), "invalid"),
        ('[[criteria]]\nkey = "a"\ntext = "A"\nprimary = false', ("criteria", 0, "primary"), "conflict"),
        ('[[criteria]]\nkey = "a"\ntext = "A"\n[rating]\nquestion = "B"', ("rating", "question"), "conflict"),
        ('reference = ["a", "b", "c", "d"]', ("images", 0, "reference"), "invalid"),
        ("reference = 1", ("images", 0, "reference"), "invalid"),
        ('tags = ["category"]\npairing = "random"', ("images", 0, "pairing"), "conflict"),
        ('[analysis]\nprior = "flat"', ("analysis", "prior"), "invalid"),
        ('[rating]\nlanguage = "klingon"', ("rating", "language"), "invalid"),
        ('[recruitment]\nid_parameter = "id"', ("recruitment", "via"), "conflict"),
        ('[recruitment]\nvia = "platform"', ("recruitment", "id_parameter"), "required_by_setting"),
        ('[recruitment]\nvia = "sona"', ("recruitment", "exits", "completed", "url"), "required_by_setting"),
        (
            '[recruitment.exits]\ncompleted.code = "C"\nno_consent.code = "C"',
            ("recruitment", "exits", "no_consent", "code"),
            "conflict",
        ),
    ],
)
def test_schema_error_has_its_full_path_and_code(text, expected_path, expected_code):
    (error,) = get_errors(tomllib.loads(f'slug = "s"\n[[images]]\nfolder = "a"\n{text}'))

    assert (error.path, error.code) == (expected_path, expected_code)
