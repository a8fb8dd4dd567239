import csv
import gzip
import io
import json

import pandas as pd
import pytest

from tests.data.make import RELEASE_DIRECTORY
from tests.fuzz.harness import ROUND_COUNT, get_error_message, run_fuzz_cases
from tests.fuzz.mutations import CELLS, encode_csv, mutate_bytes, mutate_table, mutate_values
from tests.support.transfers import capture_command

SIDE_ROWS = [["rater", "scene", "left", "right", "winner", "lab"]] + [
    [
        f"r{index % 4}",
        f"s{index % 3}",
        "abc"[index % 3],
        "bcd"[index // 3 % 3],
        ["left", "right", "tie"][index % 5 % 3],
        "xy"[index % 2],
    ]
    for index in range(14)
]
WINNER_LOSER_ROWS = [["rater", "scene", "winner", "loser", "tie"]] + [
    [*row[:4], "01"[row[4] == "tie"]] for row in SIDE_ROWS[1:]
]
OPTION_CHOICES = [[], [], [], ["--by", "rater"], ["--rater", "none"], ["--left-wins", "left"], ["--winner-is-name"]]
ARENA_ROWS = [["rater", "scene", "model_a", "model_b", "winner", "criterion", "tag_kind"]] + [
    [*row[:4], {"left": "model_a", "right": "model_b", "tie": "tie (bothbad)"}[row[4]], row[5], row[1][1:]]
    for row in SIDE_ROWS[1:]
]
RATING_ROWS = [["rater", "scene", "condition", "rating", "quality"]] + [
    [f"r{index % 2}", f"s{index // 2 % 2}", "abc"[index // 4], str(index % 5), str(index % 3)] for index in range(12)
]
MATRIX_ROWS = [["winner", "a", "b", "c"], ["a", "", "3", "2.5"], ["b", "1", "0", "4"], ["c", "0.5", "2", "-"]]
STACKED_MATRIX_ROWS = [["scene", *MATRIX_ROWS[0]], *([scene, *row] for scene in "st" for row in MATRIX_ROWS[1:])]
# Each table, with the options that apply to it.
LAYOUT_CHOICES = [
    (ARENA_ROWS, ["", "--by rater", "--scene none", "--left model_a,tag_kind --right model_b,tag_kind"]),
    (RATING_ROWS, ["", "--skip-unpaired", "--rating rating,quality", "--condition none --rating rating,quality"]),
    (MATRIX_ROWS, ["", "--matrix column-wins"]),
    (STACKED_MATRIX_ROWS, ["", "--matrix row-wins", "--by scene"]),
]
ANALYSIS_CHOICES = ["", "", "--reference a", "--prior pwcmp", "--scenes fixed"]


def encode_mutated_table(rng, rows):
    """Return `rows` in a random format, with mutated cells or bytes."""
    records = [dict(zip(rows[0], row, strict=True)) for row in rows[1:]]
    match rng.choice(["csv", "csv", "csv", "json", "jsonl", "parquet", "xlsx"]):
        case "json":
            return json.dumps(mutate_values(rng, records)).encode()
        case "jsonl":
            return "\n".join(map(json.dumps, mutate_values(rng, records))).encode()
        case "parquet":
            frame = pd.DataFrame(records)
            frame.iloc[rng.randrange(len(frame)), rng.randrange(len(rows[0]))] = rng.choice([*CELLS, None])
            return frame.to_parquet()
        case "xlsx":
            pd.DataFrame(records).to_excel(file := io.BytesIO(), index=False)
            return mutate_bytes(rng, file.getvalue())
        case _:
            return mutate_table(rng, rows)


def test_mutated_table_of_any_layout_and_format_gives_a_report_or_a_user_error(tmp_path):
    path = tmp_path / "votes"

    def analyze_mutated_file(rng):
        rows, option_choices = rng.choice(LAYOUT_CHOICES)
        content = encode_mutated_table(rng, rows)
        path.write_bytes(gzip.compress(content) if rng.random() < 0.2 else content)
        options = [path, "--resamples", 200, *rng.choice(option_choices).split(), *rng.choice(ANALYSIS_CHOICES).split()]
        if rng.random() < 0.5:
            capture_command("analyze", *options)
        else:
            report = json.loads(capture_command("analyze", *options, "--json"))
            assert all(0 <= pair["wins"] <= pair["n"] for pair in report["pairs"])

    run_fuzz_cases(100, analyze_mutated_file)


def test_mutated_vote_file_gives_a_report_or_a_user_error(tmp_path):
    exported_text = (RELEASE_DIRECTORY.parent / "0.1.0/exports/evolved/votes.csv").read_text("utf-8-sig")
    exported_rows = list(csv.reader(io.StringIO(exported_text)))
    path = tmp_path / "votes.csv"

    def analyze_mutated_file(rng):
        rows = rng.choice([SIDE_ROWS, WINNER_LOSER_ROWS, exported_rows, exported_rows])[: rng.choice([2, 3, 99, 99])]
        path.write_bytes(mutate_table(rng, rows))
        options = [path, "--resamples", 200, *rng.choice(OPTION_CHOICES)]
        # Figures are slow to render, so only longer runs include them.
        if rng.random() < 0.1 and ROUND_COUNT > 1:
            options += ["--html", tmp_path / "report.html"]
        if rng.random() < 0.5:
            capture_command("analyze", *options)
        else:
            report = json.loads(capture_command("analyze", *options, "--json"))
            assert all(0 <= pair["wins"] <= pair["n"] for pair in report["pairs"])

    run_fuzz_cases(150, analyze_mutated_file)


@pytest.mark.parametrize(
    "content",
    [
        b"," * 10**6,
        encode_csv(SIDE_ROWS) + b'"' + b"x" * 10**7,
        encode_csv(SIDE_ROWS) + b"," * 10**6,
        encode_csv(SIDE_ROWS) + b"r,s,a,b," + b"x" * 10**7,
        encode_csv(SIDE_ROWS[:1] + [["r", "s", index, index + 1, "left"] for index in range(50_000)]),
    ],
    ids=["wide header", "unclosed quote", "wide row", "oversized cell", "too many conditions"],
)
def test_resource_exhausting_vote_file_is_rejected(tmp_path, content):
    (tmp_path / "votes.csv").write_bytes(content)

    assert get_error_message(lambda: capture_command("analyze", tmp_path / "votes.csv"))
