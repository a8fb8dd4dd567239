import gzip
import io
import json
import zipfile
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evolgan_core.errors import UserError
from evolgan_core.files.table_formats import json_records
from evolgan_core.files.tables import open_table
from tests.support.tables import TABLE_SUFFIXES, encode_table, encode_workbook

HEADER = ["id", "score", "day", "time", "text"]
ROWS = [
    [7, 0.1, date(2024, 1, 31), datetime(2024, 1, 31, 9, 30), ' Cafe\u0301, "open"\nlate '],
    [None, None, None, None, None],
    [12, -2.5, None, None, "007"],
]
EXPECTED_CELLS = [
    ["7", "0.1", "2024-01-31", "2024-01-31 09:30:00", 'Café, "open"\nlate'],
    ["12", "-2.5", "", "", "007"],
]
VOTES = [["left", "right"], ["a", "b"], ["b", "c"]]


@pytest.fixture
def open_content(tmp_path):
    def open_content(content, expected=(), name="upload", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return open_table(tmp_path / name, expected, title="votes", **options)

    return open_content


def read_rows(table):
    return [table.names, *table.read_all().to_numpy().tolist()]


def encode_zip(contents_by_name):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in contents_by_name.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def encode_parquet(columns, **options):
    pq.write_table(pa.table(columns), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def edit_worksheet(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    sheet = parts["xl/worksheets/sheet1.xml"]
    assert old in sheet
    return encode_zip(parts | {"xl/worksheets/sheet1.xml": sheet.replace(old, new)})


@pytest.mark.parametrize("container", ["plain", "gzip", "zip"])
@pytest.mark.parametrize("suffix", TABLE_SUFFIXES)
def test_every_format_gives_the_same_cells(open_content, suffix, container):
    content = encode_table([HEADER, *ROWS], suffix + ".gz" * (container == "gzip"))
    if container == "zip":
        content = encode_zip({f"data/votes{suffix}": content, "README.txt": "Notes"})

    assert read_rows(open_content(content)) == [HEADER, *EXPECTED_CELLS]


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".json", ".jsonl"])
def test_typed_integers_and_booleans_have_one_spelling(open_content, suffix):
    rows = [["id", "flag"], [1.0, True], [float("nan"), False], [2.0**40, None]]

    assert read_rows(open_content(encode_table(rows, suffix)))[1:] == [["1", "true"], ["", "false"], [str(2**40), ""]]


@pytest.mark.parametrize(
    ("suffix", "expected"), [(".csv", "row 4"), (".xlsx", "row 4"), (".json", "record 3"), (".jsonl", "line 3")]
)
def test_index_is_the_position_that_the_user_sees(open_content, suffix, expected):
    table = open_content(encode_table([HEADER, *ROWS], suffix))

    assert table.describe_row(table.read(["ID"]).index[-1]) == expected


@pytest.mark.parametrize("suffix", [".parquet", ".json", ".jsonl"])
def test_nested_column_is_json_text_and_can_be_skipped(open_content, suffix):
    table = open_content(encode_table([["chat", "winner"], [[{"role": "é"}], "a"], [None, "b"]], suffix))

    assert table.read(["chat", "winner"]).chat.tolist() == ['[{"role":"é"}]', ""]
    assert table.read_all(skip_nested=True).to_dict("list") == {1: ["a", "b"]}


@pytest.mark.parametrize("orient", ["records", "columns", "split", "table"])
def test_json_written_by_pandas_is_read(open_content, orient):
    table = open_content(pd.DataFrame(VOTES[1:], columns=VOTES[0]).to_json(orient=orient))

    assert table.read(VOTES[0]).to_numpy().tolist() == VOTES[1:]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('{"a.png": {"x": 1},\n"b.png": {"y": 2}}', [["_key", "x", "y"], ["a.png", "1", ""], ["b.png", "", "2"]]),
        ('{"a.png": "A cat"}', [["_key", "_value"], ["a.png", "A cat"]]),
        ('{"left": ["a", "b"], "right": ["b", "c"]}', VOTES),
        (json.dumps(VOTES), VOTES),
        ('{"left": "a", "right": "b"}\r{"left": "b", "right": "c"}\r', VOTES),
        ("\n".join(map(json.dumps, VOTES)), VOTES),
        ('{"left": "a", "right": "b"}\n', VOTES[:2]),
        ('\ufeff\r\n{"left": "a", "right": "b"}\r\n\r\n{"right": "c", "left": "b"}', VOTES),
        ('[{"text": "cut \\ud83d"}]', [["text"], ["cut \ufffd"]]),
        ("[Draft] Votes\nleft,right\na,b\nb,c\n", VOTES),
    ],
)
def test_layout_is_detected(open_content, text, expected):
    assert read_rows(open_content(text, VOTES[0])) == expected


@pytest.mark.parametrize("chunk_length", [1, 2, 7, 40])
def test_json_list_is_independent_of_chunk_boundaries(open_content, monkeypatch, chunk_length):
    monkeypatch.setattr(json_records, "CHUNK_LENGTH", chunk_length)
    rows = [["text", "flag", "score"], *(["é], {" * index + "x", True, -1.5e-7] for index in range(20))]

    table = open_content(encode_table(rows, ".json"))

    assert read_rows(table)[1:] == [[text, "true", "-1.5e-07"] for text, _, _ in rows[1:]]
    with pytest.raises(UserError, match="Line 100 of votes is not valid JSON, in record 20"):
        open_content(b"oops".join(encode_table(rows, ".json").rsplit(b"-1.5e-07", 1)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": 2}\n{"a": }\n', "Line 3 of votes is not valid JSON"),
        ('{"a": 1}\n{"a": 2}\n5\n', "Line 3 of votes is not an object"),
        ('[{"a": 1},\n{"a": 2}', "Line 2 of votes is not valid JSON, in record 2"),
        ('[{"a": 1}][{"a": 2}]', "Extra data"),
        ('[["a", "b"], [1]]', "Record 2 of votes is not a list of 2 values"),
        ('{"a.png": "A cat", "a.png": "A dog"}', "the key 'a.png' more than once"),
        ('{"train": [{"a": 1}], "test": [{"a": 2}]}', "2 lists of records: train, test"),
        ('[{"a": 1}, {"a": ' + "[" * 10**6, "Record 2 of votes is nested too deeply"),
        ('[{"a": ' + "1" * 5000 + "}]", "Record 1 of votes has a number with too many digits"),
        (json.dumps([{index: 1} for index in range(2001)]), "more than 2,000 columns"),
        ("[]", "votes is empty"),
        (b'[{"a": "\xe9"}]', "not UTF-8"),
        (encode_table(VOTES, ".csv.gz")[:-5], "damaged gzip file"),
        (encode_table(VOTES, ".parquet")[:-5], "not a readable Parquet file"),
        (edit_worksheet(encode_table(VOTES, ".xlsx"), b"</row>", b""), "not a readable XLSX workbook"),
        (encode_workbook({"Sheet1": []}), "votes is empty"),
        (encode_workbook({"May": VOTES, "June": VOTES}), "a table on 2 sheets: May, June"),
        (encode_zip({"a.xlsx": "", "b.parquet": ""}), "contains 2 CSV, TSV"),
        (b"\xd0\xcf\x11\xe0" + bytes(100), "an XLS workbook"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ],
    ids=lambda _: "",
)
def test_invalid_file_error_names_the_position_and_the_cause(open_content, content, message):
    with pytest.raises(UserError, match=message):
        open_content(content).read_all()


@pytest.mark.parametrize("expected", [(), VOTES[0]])
def test_workbook_title_margins_and_other_sheets_are_skipped(open_content, expected):
    rows = [["left", "right", "note"], ["a", "b", "x"], [], ["b", "c", "y"]]
    sheets = {
        "Notes": [["Collected in May"], ["by the lab"]],
        "Empty": [],
        "hidden": VOTES,
        "Votes": [[None, "Pilot study"], [], *([None, *row] for row in rows)],
    }

    frame = open_content(encode_workbook(sheets), expected).read(VOTES[0])

    assert frame.to_dict("split") == {"index": [4, 6], "columns": VOTES[0], "data": VOTES[1:]}


def test_comment_in_a_json_file_is_reported_as_invalid_json(open_content):
    with pytest.raises(UserError, match="Line 1 of votes is not valid JSON: Expecting value at '// exported"):
        open_content("// exported in May\n" + json.dumps(VOTES), name="votes.json")


def test_expected_names_select_the_sheet(open_content):
    content = encode_workbook({"Raters": [["name", "age"], ["r1", 30]], "Votes": VOTES})

    assert read_rows(open_content(content, VOTES[0])) == VOTES


def test_workbook_with_wrong_dimensions_is_read_whole(open_content):
    content = edit_worksheet(encode_table(VOTES, ".xlsx"), b'ref="A1:B3"', b'ref="A1:A1"')

    assert read_rows(open_content(content)) == VOTES


def test_parquet_types_are_formatted_as_written(open_content):
    columns = {
        "single": pa.array([0.1, None], pa.float32()),
        "decimal": pa.array([Decimal("1.50"), Decimal("20.00")]),
        "category": pa.array(["x", None]).dictionary_encode(),
        "midnight": pa.array([datetime(2024, 1, 31), None], pa.timestamp("ns")),
        "large": pa.array([2**63 - 1, None]),
        "null": pa.nulls(2),
    }

    assert read_rows(open_content(encode_parquet(columns, row_group_size=1)))[1:] == [
        ["0.1", "1.5", "x", "2024-01-31", str(2**63 - 1), ""],
        ["", "20", "", "", "", ""],
    ]


def test_pandas_index_is_the_first_column_as_in_csv(open_content):
    matrix = pd.DataFrame([[0, 3], [4, 0]], index=["a", "b"], columns=["a", "b"])

    assert read_rows(open_content(matrix.to_parquet())) == read_rows(open_content(matrix.to_csv()))


def test_unrequested_parquet_column_does_not_count_towards_the_limit(open_content):
    columns = {"image": [np.random.default_rng(0).bytes(10) + bytes(2**21)], "winner": ["a"]}
    table = open_content(encode_parquet(columns), max_bytes=2**20)

    assert table.read(["winner"]).winner.tolist() == ["a"]
    with pytest.raises(UserError, match="larger than 1 MB"):
        table.read(["image"])


@pytest.mark.parametrize(
    ("create_content", "message"),
    [
        (lambda: gzip.compress(b"a,b\n" * 2**19), "larger than 1 MB"),
        (lambda: encode_table([["a"], *[["x" * 30_000]] * 40], ".xlsx"), "larger than 1 MB"),
        (lambda: encode_parquet({"a": np.zeros(2**18)}), "more than 131,072 cells"),
        (lambda: "".join(f'{{"{index}": 1}}\n' for index in range(400)), "more than 131,072 cells"),
        (lambda: edit_worksheet(encode_table(VOTES, ".xlsx"), b'r="3"', b'r="2000000000"'), "1,048,576 rows"),
    ],
)
def test_small_file_with_large_content_is_rejected(open_content, create_content, message):
    with pytest.raises(UserError, match=message):
        open_content(create_content(), max_bytes=2**20).read_all()


def test_extreme_compression_ratio_is_rejected_below_the_size_limit(open_content):
    with pytest.raises(UserError, match="unpacks to more than 200 times its size"):
        open_content(gzip.compress(b"\n" * 2**20) * 2000)


@pytest.mark.parametrize("template", ['[{"a": "%s"}]', '{"a": 1}\n{"a": "%s"}', '{"a": "%s"}'])
def test_oversized_json_value_is_rejected(open_content, monkeypatch, template):
    monkeypatch.setattr(json_records, "MAX_VALUE_LENGTH", 2**20)

    with pytest.raises(UserError, match="one JSON value of more than 1 MB"):
        open_content(template % ("x" * 2**22))
