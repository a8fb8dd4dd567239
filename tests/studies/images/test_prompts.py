import io
import json
from pathlib import PurePosixPath

import pytest

from evolgan_core.errors import UserError, raise_if_errors
from evolgan_core.files.archives import Entry, list_entries
from studies.images.prompt_rows import SceneFiles, ScenePrompt
from studies.images.prompts import find_tag_columns, has_prompt_columns, read_prompts
from tests.support.tables import TABLE_SUFFIXES, encode_table


def create_entry(name, content):
    content = content.encode() if isinstance(content, str) else content
    return Entry(PurePosixPath(name), len(content), lambda: io.BytesIO(content))


def read_files(contents_by_name, keys, tag_names=(), table_name=None):
    entries = [create_entry(name, content) for name, content in contents_by_name.items()]
    scenes = {key: SceneFiles([PurePosixPath(f"{name}/{key}.png") for name in ("ours", "rival")]) for key in keys}
    prompts = read_prompts(entries, table_name or next(iter(contents_by_name)), scenes, tag_names, errors := [])
    raise_if_errors(errors)
    return prompts


def get_texts(prompts):
    return [prompt.prompt for prompt in prompts.values()]


@pytest.mark.parametrize("suffix", [*TABLE_SUFFIXES, ".jsonl.gz"])
def test_every_format_gives_prompts_and_tags(suffix):
    rows = [["UID", "Caption", "Category"], [1, "A cat", "Animals"], [2, "A car", None], [3, "x" * 2000, "Absent"]]

    prompts = read_files({f"p{suffix}": encode_table(rows, suffix)}, ["1", "0002"], ["category"])

    assert prompts == {"1": ScenePrompt("A cat", {"category": "Animals"}), "0002": ScenePrompt("A car")}


@pytest.mark.parametrize(
    "content",
    [
        '{"cat.jpg": {"prompt": "A cat"}}',
        '{"cat.jpg": "A cat"}',
        '{"file_name": "ours/Cat.png", "text": "A cat"}',
        '[{"image": {"path": "x"}, "name": "Tom", "id": "cat", "prompt": "A cat"}]',
    ],
)
def test_usual_json_layouts_need_no_option(content):
    assert get_texts(read_files({"p.json": content}, ["cat"])) == ["A cat"]


def test_files_may_be_named_after_their_prompt():
    prompts = read_files({"p.csv": "prompt,category\nA cat,Animals\n"}, ["a cat_0"], ["category"])

    assert prompts == {"a cat_0": ScenePrompt("A cat", {"category": "Animals"})}


@pytest.mark.parametrize(
    "keys", [["cat/0", "cat/1", "dog/0"], ["cat_0", "cat_1", "dog_0"], ["cat/s_0", "cat/s_1", "dog/s_0"]]
)
def test_one_row_serves_all_samples_unless_a_sample_has_its_own(keys):
    text = f"file,prompt\ncat.png,A cat\ndog,A dog\n{keys[2]}.png,A puppy\n"

    assert get_texts(read_files({"p.csv": text}, keys)) == ["A cat", "A cat", "A puppy"]


def test_row_of_an_absent_sample_is_not_that_of_a_numbered_prompt():
    assert get_texts(read_files({"p.csv": "file,prompt\n0,A cat\n7/0.png,A dog\n"}, ["0/0"])) == ["A cat"]


def test_tag_values_that_differ_in_case_are_one_value():
    prompts = read_files({"p.csv": "file,prompt,style\na,A,Photo\nb,B,photo \n"}, ["a", "b"], ["style"])

    assert [prompt.tags for prompt in prompts.values()] == [{"style": "Photo"}] * 2


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("ours/cat.txt", "cat"),
        ("rival/Cat.png.TXT", "cat"),
        ("ours/cat.txt", "cat_0"),
        ("ours/cat.txt", "cat_seed42"),
        ("ours/cat.txt", "cat/0"),
        ("ours/cat/prompt.txt", "cat/0"),
    ],
)
def test_text_file_beside_an_image_gives_its_prompt(name, key):
    assert get_texts(read_files({name: "\ufeffA cat\r\n"}, [key], table_name=".txt")) == ["A cat"]


@pytest.mark.parametrize(
    ("contents_by_name", "tag_names", "message"),
    [
        ({"ours/a.txt": "A", "rival/a.txt": "B"}, [], "ours/a.txt and rival/a.txt give two different prompts for a"),
        ({"ours/a.txt": "A".encode("utf-16")}, [], "prompts: ours/a.txt is not UTF-8"),
        ({"ours/a.txt": ""}, [], r"No \.txt file beside the images has a prompt for a\."),
        ({"ours/a.txt": "A"}, ["style"], "tags: Tags are columns of a prompt table"),
    ],
)
def test_invalid_text_file_is_an_error(contents_by_name, tag_names, message):
    with pytest.raises(UserError, match=message):
        read_files(contents_by_name, ["a"], tag_names, table_name=".txt")


@pytest.mark.parametrize(
    ("text", "keys", "message"),
    [
        ("file,prompt,kind\na,A,x\n", ["a"], "tags: p has no column style. Its columns are file, prompt, kind."),
        ("file,words,style\na,A,x\n", ["a"], "prompts: p needs a header .* Its columns are file, words, style."),
        ("file,prompt,style\na,A,x\n", ["a", "a_2"], r"p has no prompt for a_2\."),
        ("file,prompt,style\na,A,x\n", list("abcdefgh"), "^prompts: p has no prompt for b, c, d, e, f and 2 more of"),
        ("file,prompt,style\na,A,x\na.png,A,y\n", ["a"], "Row 2 of p and Row 3 of p give two different sets of tags"),
        (f"file,prompt,style\n\na,{'x' * 1001},x\n", ["a"], "Row 3 of p has a prompt that is not text of at most"),
        (f"file,prompt,style\na,A,{'x' * 101}\n", ["a"], "tags: Row 2 of p has a style that is not one line"),
        ('[{"file": "a", "prompt": "A", "style": ["x"]}]', ["a"], "tags: Record 1 of p has a list or an object"),
        ('[{"file": "a",\n"prompt" "A"}]', ["a"], "prompts: Line 2 of p is not valid JSON"),
        (
            json.dumps({index: {"prompt": "A", "style": index} for index in range(201)}),
            list(map(str, range(201))),
            "201 different values, and a tag may have 200",
        ),
    ],
    ids=lambda _: "",
)
def test_invalid_table_error_names_the_file_the_row_and_the_cause(text, keys, message):
    with pytest.raises(UserError, match=message):
        read_files({"p": text}, keys, ["style"])


@pytest.mark.parametrize(
    ("content", "expected"),
    [('{"a.png": {"prompt": "A"}}', True), ('{"steps": 50, "seed": 1}', False), ("file,score\n", False), ("[{", False)],
)
def test_has_prompt_columns(content, expected):
    assert has_prompt_columns(create_entry("metadata.json", content)) is expected


def test_find_tag_columns_returns_the_columns_that_group_scenes():
    rows = [[index, "ab"[index % 2], "xy"[index % 2], index, "v1", [index % 2]] for index in range(6)]
    content = encode_table([["file", "prompt", "style", "seed", "version", "skills"], *rows], ".json")

    assert find_tag_columns([create_entry("p.json", content)], "p.json") == ["style"]


def test_imagenhub_lookup_is_read_unedited(reference_directory):
    with list_entries(reference_directory / "imagenhub/images") as entries:
        scenes = {entry.path.stem: SceneFiles([entry.path]) for entry in entries if entry.path.parent.name == "SDXL"}
        prompts = read_prompts(entries, "dataset_lookup.json", scenes, ["category", "source"], errors := [])

    assert (errors, prompts.keys()) == ([], scenes.keys())
    assert all(prompt.tags.keys() == {"category", "source"} for prompt in prompts.values())
