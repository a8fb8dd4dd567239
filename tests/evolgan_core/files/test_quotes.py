import csv

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evolgan_core.errors import UserError
from evolgan_core.files.tables import open_table


def read_rows(path):
    return open_table(path, ["id", "text"]).read(["id", "text"]).to_numpy().tolist()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_quote_that_does_not_enclose_a_whole_cell_is_literal(tmp_path, separator):
    literal_texts = ['"blurry', "plain", 'looks 5" wide', '"OPEN" written on a sign', '"a" and "b"', '"never closed']
    lines = [
        "id|kind|text",
        *(f"{index}|x|{text}" for index, text in enumerate(literal_texts)),
        '6|x|"one| two\n""three"""',
    ]
    (tmp_path / "a.csv").write_text("\n".join(lines).replace("|", separator))

    texts = [text for _, text in read_rows(tmp_path / "a.csv")]

    assert texts == [*literal_texts, f'one{separator} two\n"three"']


def test_quotes_that_would_merge_rows_are_rejected_with_the_line_number(tmp_path):
    (tmp_path / "a.csv").write_text('Title\nid,kind,text\n0,x,fine\n1,x,"blurry\n2,x,\n3,x,about 5"\n')

    with pytest.raises(UserError, match=r"Line 4 of .* has a quote that closes on a later line"):
        read_rows(tmp_path / "a.csv")


@settings(
    max_examples=100, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture]
)
@given(st.lists(st.text('a",\n é', min_size=1, max_size=8).map(str.strip), min_size=1, max_size=5))
def test_properly_quoted_file_is_read_unchanged(tmp_path, texts):
    rows = [[f"r{index}", text] for index, text in enumerate(texts)]
    with (tmp_path / "a.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["id", "text"], *rows])

    assert read_rows(tmp_path / "a.csv") == rows
