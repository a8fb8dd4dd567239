"""No command replaces a file that it did not write."""

import json

import pytest
from django.core.management import CommandError

from tests.support.simulation import store_counts
from tests.support.transfers import capture_command

pytestmark = [pytest.mark.django_db(transaction=True), pytest.mark.embedded]


def read_tree(directory):
    return {str(path.relative_to(directory)): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_export_replaces_only_its_own_earlier_files_and_leaves_none_stale(make_study, tmp_path):
    store_counts(make_study(), [(5, 8)])
    make_study(slug="other")
    (output_directory := tmp_path / "out").mkdir()
    (output_directory / "notes.txt").write_text("mine")

    def assert_rejected(slug, expected_message):
        files_before = read_tree(output_directory)
        with pytest.raises(CommandError, match=expected_message):
            capture_command("export", slug, "--out", output_directory)
        assert read_tree(output_directory) == files_before

    (output_directory / "study.toml").write_text("mine")
    assert_rejected("marsupials", "study.toml was not written by this command")
    (output_directory / "study.toml").unlink()

    capture_command("export", "marsupials", "--out", output_directory, "--pictures")
    assert len(list(output_directory.glob("pictures/*"))) == 16
    capture_command("export", "marsupials", "--out", output_directory)
    manifest_names = json.loads((output_directory / "manifest.json").read_text())["sha256"]
    assert read_tree(output_directory).keys() == {
        *manifest_names,
        "manifest.json",
        "marsupials-record.zip",
        "notes.txt",
    }

    assert_rejected("other", "holds an export of marsupials")
    (output_directory / "methods.txt").write_text("my edits")
    assert_rejected("marsupials", "methods.txt has been edited")


def test_analyze_replaces_its_own_report_but_not_its_input(tmp_path):
    (votes_path := tmp_path / "votes.csv").write_text(content := "rater,scene,left,right,winner\n1,1,x,y,x\n")

    for _ in range(2):
        assert "Wrote" in capture_command("analyze", votes_path, "--html", tmp_path / "report.html")
    (tmp_path / "report.html").write_text((tmp_path / "report.html").read_text().replace("<main", "Mine<main"))
    for path in (votes_path, tmp_path / "report.html"):
        with pytest.raises(CommandError, match="was not written by this command, or has been edited"):
            capture_command("analyze", votes_path, "--html", path)

    assert votes_path.read_text() == content


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        ("evolve flowers --budget 2 --seeds 0 --out {}", "results.csv"),
        ("models try flowers --out {}/sheet.png", "sheet.png"),
    ],
)
def test_image_commands_run_again_but_keep_a_users_file(tmp_path, arguments, name):
    arguments = arguments.format(tmp_path).split()
    for _ in range(2):
        assert "Wrote" in capture_command(*arguments)
    (tmp_path / name).write_text("mine")

    with pytest.raises(CommandError, match="would be replaced"):
        capture_command(*arguments)

    assert (tmp_path / name).read_text() == "mine"


def test_tune_keeps_a_users_report(tmp_path):
    (tmp_path / "table.csv").write_text(
        "size,kind\n" + "".join(f"{index * 7 % 50},{'ab'[index % 2]}\n" for index in range(60))
    )
    (tmp_path / "report.html").write_text("mine")

    with pytest.raises(CommandError, match=r"report\.html was not written by this command"):
        capture_command("tune", tmp_path / "table.csv", "--out", tmp_path)

    assert (tmp_path / "report.html").read_text() == "mine"
