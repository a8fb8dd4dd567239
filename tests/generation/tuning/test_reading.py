"""Parsing tables in the formats that spreadsheets write."""

import zipfile
from datetime import date

import pandas as pd
import pytest

from evolgan_core.errors import UserError
from generation.tuning.config import contains_photos
from generation.tuning.reading import ParseOptions, read_frame, read_splits
from tests.support.tables import TABLE_SUFFIXES, encode_table

PLAIN_CSV = "when,amount,town\n2024-01-31,1234.5,Köln\n2024-02-01,,Bonn\n2024-03-15,-2.25,Köln\n"


@pytest.fixture
def read_csv(tmp_path):
    def read(text, **options):
        (tmp_path / "table.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_frame(tmp_path / "table.csv", ParseOptions(**options), "table.csv").reset_index(drop=True)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN_CSV.replace("\n", "\r\n"),
        "Sales in 2024\n\n" + PLAIN_CSV.replace(",", "\t") + "\n\n",
        PLAIN_CSV.replace("\n", ",,\n").replace(",Köln", ", Ko\u0308ln "),
        "when;amount;town\n31.01.2024;1.234,5;Köln\n01.02.2024;NA;Bonn\n15.03.2024;-2,25;Köln\n",
        'when,amount,town\n1/31/24,"$1,234.50",Köln\n2/1/24,#N/A,Bonn\n3/15/24,($2.25),Köln\n',
        "when,amount,town\n31 Jan 2024,1234.5,Köln\n1 February 2024,?,Bonn\n15-Mar-24,−2.25,Köln\n",
    ],
)
def test_all_spreadsheet_formats_give_the_same_frame(read_csv, text):
    frame = read_csv(text)

    assert frame.equals(read_csv(PLAIN_CSV))
    assert frame.iloc[0].tolist() == [pd.Timestamp("2024-01-31"), 1234.5, "Köln"]


def test_zipped_table_gives_the_same_frame(read_csv, tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w") as archive:
        archive.writestr("README.txt", "About the sales.")
        archive.writestr("data/sales.csv", PLAIN_CSV)

    assert read_csv((tmp_path / "table.zip").read_bytes()).equals(read_csv(PLAIN_CSV))


@pytest.mark.parametrize(
    ("text", "options", "option", "expected"),
    [
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", {"dates": "day-first"}, "--dates", pd.Timestamp("2024-02-01")),
        ("a;b\n1.234;x\n5.678;y\n", {"decimal": "comma"}, "--decimal", 1234),
    ],
)
def test_ambiguous_format_requires_an_option(read_csv, text, options, option, expected):
    with pytest.raises(UserError, match=f"Row 2 of table.csv .* two ways. Say which with {option}"):
        read_csv(text)
    assert read_csv(text, **options)["a"][0] == expected


def test_text_among_numbers_is_an_error_unless_declared_missing_or_categorical(read_csv):
    text = "a,b\n" + "".join(f"{index}.5,x\n" for index in range(40)) + "unknown,y\n"

    with pytest.raises(UserError, match=r"Row 42 of table\.csv has 'unknown' in the column a"):
        read_csv(text)
    assert read_csv(text, missing=["unknown"])["a"].isna().sum() == 1
    assert read_csv(text, categories=["A"])["a"][0] == "0.5"


def test_codes_keep_their_leading_zeros(read_csv):
    assert read_csv("post,count\n01067,1\n50667,2\n")["post"].tolist() == ["01067", "50667"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "a header and no rows"),
        ("a,a\n1,2\n", "several columns called 'a'"),
        ("1.5,7\n2.5,8\n3.5,9\n", "first row of table.csv holds values"),
        (PLAIN_CSV + "Total,1232.25,\n", "Row 5 of table.csv has 'Total' .* a row of totals"),
        (PLAIN_CSV.encode("utf-16"), "not UTF-8"),
        ("a,b\n" + "1,2\n" * 9 + "1,2,3\n", "not a regular table"),
    ],
)
def test_invalid_table_error_names_the_cause(read_csv, text, message):
    with pytest.raises(UserError, match=message):
        read_csv(text)


GRADE_ROWS = [f"{'ab'[index % 2]},{index % 5},{index % 3}.5" for index in range(30)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([",points,kg", *GRADE_ROWS], "Row 2 of table.csv has 'points' in the column grade, as a row of units"),
        ([",-,-", *GRADE_ROWS], "Row 2 of table.csv has '-' .* a row of units"),
        ([*GRADE_ROWS, "Summe,60,45"], "Row 32 of table.csv has '60' .* a row of totals"),
        ([*GRADE_ROWS, ",N = 30,"], "Row 32 of table.csv has 'N = 30' .* a note"),
        ([*GRADE_ROWS, "```"], "Row 32 of table.csv has '```' .* a note"),
    ],
)
def test_rows_of_units_totals_and_notes_are_rejected(read_csv, rows, message):
    with pytest.raises(UserError, match=message):
        read_csv("\n".join(["class,grade,weight", *rows]))


def test_unusual_last_row_of_data_is_kept(read_csv):
    assert len(read_csv("\n".join(["class,grade,weight", *GRADE_ROWS, "c,59,"]))) == 31
    assert len(read_csv("\n".join(["class,grade,weight", "a,,", *GRADE_ROWS, "c,,"]))) == 32


def test_ids_option_selects_a_column_and_rejects_an_unknown_name(people_csv):
    assert [column.name for column in read_splits(people_csv, 0, ParseOptions(ids=["Age"])).id_columns] == ["age"]
    with pytest.raises(UserError, match=r"no column 'aeg'\. Its columns are age, pay, role") as error:
        read_splits(people_csv, 0, ParseOptions(ids=["aeg"]))
    assert error.value.errors[0][:2] == (("ids",), "unknown_column")


@pytest.mark.parametrize("suffix", TABLE_SUFFIXES[1:])
def test_every_table_format_gives_the_same_frame(read_csv, suffix):
    rows = [["age", "weight", "joined", "post"], [31, 1.234, date(2024, 1, 2), "01067"], [None, 2.5, None, "50667"]]

    assert read_csv(encode_table(rows, suffix)).equals(read_csv(encode_table(rows, ".csv")))


@pytest.mark.parametrize("options", [{}, {"decimal": "comma"}])
def test_typed_numbers_are_independent_of_the_decimal_mark_of_text_cells(read_csv, options):
    content = encode_table([["weight", "price"], [1.234, "1,5"], [2.345, "2,5"]], ".xlsx")

    assert read_csv(content, **options).to_numpy().tolist() == [[1.234, 1.5], [2.345, 2.5]]


def test_nested_column_is_rejected(read_csv):
    with pytest.raises(UserError, match=r"The column 'tags' of .* has lists"):
        read_csv(encode_table([["age", "tags"], [31, ["a"]], [32, []]], ".jsonl"))


@pytest.mark.parametrize(
    ("names", "expected"), [(["a.jpg", "a.json"], True), (["xl/workbook.xml", "xl/media/logo.png"], False)]
)
def test_sidecars_and_logos_do_not_change_the_kind_of_search(tmp_path, names, expected):
    with zipfile.ZipFile(tmp_path / "upload", "w") as archive:
        for name in names:
            archive.writestr(name, "")

    assert contains_photos(tmp_path / "upload") is expected
