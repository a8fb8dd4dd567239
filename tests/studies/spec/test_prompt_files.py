import tomllib

import pytest

from evolgan_core.errors import UserError
from studies.spec.schema import MAX_PROMPTS
from studies.spec.toml import format_study_file, parse_spec, read_study_file


def read_spec(directory, name, content):
    if content is not None:
        (directory / name).write_bytes(content)
    (directory / "study.toml").write_text(f'slug = "t2i"\n[[evolgan]]\ndataset = "sd"\nprompts = "{name}"')
    return read_study_file(directory / "study.toml")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("prompts.txt", "\ufeffa car, red\r\n\r\n cafe\u0301 at  night\na car, red\n"),
        ("prompts.csv", 'id,Prompt\n1,"a car, red"\n2,\n3,"café at\nnight"\n'),
        ("fenced.txt", "```text\na car, red\ncafé at night\n```\n"),
        ("fenced.csv", '```csv\nprompt,category\n"a car, red",vehicles\ncafé at night,streets\n```\n'),
        ("prompts.jsonl", '{"caption": "a car, red"}\n{"caption": "café at night"}\n'),
    ],
)
def test_prompt_file_is_stored_as_a_list(tmp_path, name, content):
    spec = read_spec(tmp_path, name, content.encode())

    assert spec.evolgan[0].prompts == ["a car, red", "café at night"]
    assert parse_spec(tomllib.loads(format_study_file(spec))).evolgan[0].prompts == spec.evolgan[0].prompts


@pytest.mark.parametrize(
    ("name", "content", "expected_code"),
    [
        ("a red car", None, "not_found"),
        ("prompts.txt", b" \n", "empty"),
        ("prompts.txt", b"caf\xe9", "not_utf8"),
        ("prompts.txt", "\n".join(map(str, range(MAX_PROMPTS + 1))).encode(), "too_large"),
        ("prompts.csv", b"id,title\n1,a car\n", "missing_column"),
        ("prompts.csv", b"```csv\nprompt\na car\n```\nAsk me for more.\n", "malformed"),
    ],
    ids=["absent", "empty", "latin-1", "too-many", "no-column", "text-after-fence"],
)
def test_unusable_prompt_file_is_refused(tmp_path, name, content, expected_code):
    with pytest.raises(UserError) as error:
        read_spec(tmp_path, name, content)

    assert error.value.errors[0][:2] == (("evolgan", 0, "prompts"), expected_code)
