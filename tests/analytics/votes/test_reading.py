"""File formats and arena battles, read through the `analyze` command."""

import gzip

import pandas as pd
import pytest
from django.core.management import CommandError

from tests.support.simulation import run_analyze

NO_CLUSTERS = ("--rater", "none", "--scene", "none")
WINNERS = ["model_a", "model_a", "model_b", "tie", "tie (bothbad)", "both_bad", "model_b"]
BATTLES = pd.DataFrame(
    {
        "question_id": [1, 2, 3, 1, 2, 3, 1],
        "model_a": ["ours"] * 6 + ["rival"],
        "model_b": ["rival"] * 6 + ["ours"],
        "winner": WINNERS,
        "judge": list("uvwwuvv"),
        "conversation_a": [[{"role": "user", "content": "a, b"}]] * 7,
        "anony": True,
    }
)
WRITERS = {
    "csv": lambda frame, path: frame.to_csv(path),
    "json": lambda frame, path: frame.to_json(path, orient="records"),
    "jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "parquet": lambda frame, path: frame.to_parquet(path),
    "xlsx": lambda frame, path: frame.to_excel(path, index=False),
}


def write_table(frame, path):
    WRITERS[path.suffix[1:]](frame, path)
    return path


@pytest.mark.parametrize("suffix", WRITERS)
def test_arena_battles_give_the_same_report_in_every_format(tmp_path, suffix):
    options = ("--rater", "judge", "--scene", "question_id", "--resamples", "200")
    path = write_table(BATTLES, tmp_path / f"battles.{suffix}")
    (compressed_path := tmp_path / f"battles.{suffix}.gz").write_bytes(gzip.compress(path.read_bytes()))

    report = run_analyze(path, *options)

    assert [report["pairs"][0][key] for key in ("a", "wins", "ties", "n", "raters")] == ["ours", 4.5, 3, 7, 3]
    assert report == run_analyze(compressed_path, *options)
    assert report == run_analyze(write_table(BATTLES, tmp_path / "expected.csv"), *options)


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize("dtype", [int, bool])
def test_one_hot_battles_need_no_column_options(tmp_path, suffix, dtype):
    one_hot = pd.get_dummies(BATTLES, columns=["winner"], dtype=dtype)

    report = run_analyze(write_table(one_hot, tmp_path / f"battles.{suffix}"), *NO_CLUSTERS)

    assert [report["pairs"][0][key] for key in ("wins", "ties", "n")] == [4.5, 3, 7]


def test_battles_without_rater_and_scene_ask_only_for_those(tmp_path):
    with pytest.raises(CommandError) as error_info:
        run_analyze(write_table(BATTLES, tmp_path / "battles.json"))

    assert [detail.path for detail in error_info.value.__cause__.errors] == [("--rater",), ("--scene",), ()]


@pytest.mark.parametrize(("suffix", "row"), [("csv", "Row 8"), ("json", "Record 7"), ("jsonl", "Line 7")])
def test_error_names_the_file_and_the_row(tmp_path, suffix, row):
    path = write_table(BATTLES.assign(winner=[*WINNERS[:6], "model_c"]), tmp_path / f"battles.{suffix}")

    with pytest.raises(CommandError, match=f"battles.{suffix}: {row}: the winner is 'model_c'"):
        run_analyze(path, *NO_CLUSTERS)


@pytest.mark.parametrize(
    ("options", "path"),
    [
        ("--matrix row-wins --left model_a", "--left"),
        ("--matrix row-wins --rating turn", "--rating"),
        ("--rating turn --tie skip", "--tie"),
    ],
)
def test_option_of_another_layout_is_rejected(tmp_path, options, path):
    with pytest.raises(CommandError, match=f"{path}: .* does not apply to"):
        run_analyze(write_table(BATTLES, tmp_path / "battles.csv"), *options.split())
