"""The values in synthetic rows, through the command's own reader and writer. All the people are fictional."""

import json

import numpy as np
import pandas as pd
import pytest

from evolgan_core.errors import UserError
from generation.engine.tuning.search import CandidateRun
from generation.engine.tuning.tables.ids import is_id_column
from generation.engine.tuning.tables.model import MODEL_FILE, load_table_model
from generation.engine.tuning.tables.problem import TABLE_SPACE, TableProblem
from generation.tuning.reading import ParseOptions, read_frame, read_splits
from generation.tuning.writing import write_sample
from tests.support.transfers import capture_command

ROW_COUNT = 200
RNG = np.random.default_rng(0)
AGES = RNG.integers(18, 90, ROW_COUNT)
DAYS = pd.Series(pd.Timestamp("1990-01-01") + pd.to_timedelta(RNG.integers(9000, size=ROW_COUNT), "D"))
SURNAMES = [f"{start}{end}" for start in ("Aba", "Ebe", "Ibi", "Obo") for end in ("ton", "ley", "son", "ford", "wick")]


@pytest.fixture
def write_table(tmp_path):
    def write(columns):
        pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
        return tmp_path / "table.csv"

    return write


@pytest.fixture
def synthesise_rows(write_table, tmp_path):
    """Return the texts of 3,000 synthetic rows, from a model trained for one update."""

    def sample(columns, **options):
        problem = TableProblem(read_splits(write_table(columns), 0, ParseOptions(**options)))
        (tmp_path / MODEL_FILE).write_bytes(
            problem.train(CandidateRun(TABLE_SPACE.standard_genome, 0, 1, True)).files[MODEL_FILE]
        )
        write_sample(load_table_model(tmp_path), tmp_path / "sample.csv", 3000, seed=0)
        return pd.read_csv(tmp_path / "sample.csv", dtype=str, keep_default_na=False)

    return sample


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("col1", ["p1@example.org", "none"], True),
        ("notes", ["fine", "call +44 20 7946 0001"], True),
        ("x", ["900-00-1000", "900-00-1001"], True),
        ("x", ["(202) 555-0101", "(202) 555-0102"], True),
        ("lastName", SURNAMES[:3], True),
        ("seen by", [f"Dr. {surname}" for surname in SURNAMES], True),
        ("Patient ID", [11, 12, 13, 14, 17], True),
        ("customer", ["c1", "c2", "c3", "c4", "c5"], True),
        ("Name of patient", SURNAMES, True),
        ("store_manager", SURNAMES, True),
        ("team_member_id", [11, 12, 13, 14, 17], True),
        ("policy_number", [1234567, 2345678], True),
        ("x", [f"QQ12340{index}C" for index in range(5)], True),
        ("name", ["New Zealand", "Costa Rica", "Sri Lanka", "South Africa", "Peru"], False),
        ("mobile_os", ["iOS", "Android", "Tizen", "KaiOS", "Other"], False),
        ("customer_country", ["Atlantis", "Lemuria", "Mu", "Thule", "Avalon"], False),
        ("phone", [2025550101, 2025550102], True),
        ("x", ["France", "Peru", "New Zealand", "Chad", "Japan", "Mali", "Togo", "Cuba", "Iran", "Laos"], False),
        ("country_name", ["France", "Peru", "Chad", "Japan", "Mali"], False),
        ("job title", [f"{surname} Operator" for surname in SURNAMES], False),
        ("PhoneService", ["Yes", "No"], False),
        ("phone", [0, 1], False),
        ("store_id", [1, 2, 3, 4, 5, 6], False),
        ("income band", ["10000-20000", "20000-50000", "50000-100000"], False),
        ("number of customers", [1, 2, 3, 4, 5, 6], False),
    ],
)
def test_recurring_identifiers_are_detected_by_header_or_pattern(name, values, expected):
    assert is_id_column(name, pd.Series(values * 30)) == expected


@pytest.mark.django_db
@pytest.mark.embedded
def test_no_output_of_tune_has_a_recurring_persons_details(write_table, tmp_path):
    people = np.arange(ROW_COUNT) % len(SURNAMES)
    personal = {"email": [f"{SURNAMES[index]}@example.org" for index in people], "name": np.array(SURNAMES)[people]}
    personal |= {"ssn": 900_001_000 + 37 * people}
    path = write_table(personal | {"country": np.array(["Peru", "Chad"])[people % 2], "age": AGES})
    search_options = "--population 2 --generations 0 --updates 1 --final-updates 1 --finalists 1 --retests 1"

    output = capture_command("tune", path, "--out", tmp_path / "out", *search_options.split())

    content = output.encode() + b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert not [value for values in personal.values() for value in set(values) if str(value).encode() in content]
    assert set(pd.read_csv(tmp_path / "out/synthetic.csv").country) == {"Peru", "Chad"}
    assert "numbered afresh: email, name, ssn." in " ".join(output.split())
    assert "rest on 40 test rows, so chance dominates them" in output


@pytest.mark.django_db
@pytest.mark.embedded
def test_unrecognised_values_are_in_no_output_and_the_report_lists_their_columns(write_table, tmp_path):
    usernames, surnames = ["jabaton", "mebeley", "tobowick"], ["Baker", "Cook", "Hunter", "Mason"]
    columns = {
        "handled_by": np.resize(usernames, ROW_COUNT),
        "col2": np.resize(surnames, ROW_COUNT),
        "col3": np.resize(["open", "closed", "pending", "kibiford", "open"], ROW_COUNT),
        "col4": np.resize(["Peru", "Chad", "Japan"], ROW_COUNT),
        "col5": np.resize(["setosa", "virginica"], ROW_COUNT),
        "age": AGES,
    }
    options = "--population 2 --generations 0 --updates 1 --final-updates 1 --finalists 1 --retests 1 --category col5"

    output = capture_command("tune", write_table(columns), "--out", tmp_path / "out", *options.split())

    content = output.encode() + b"".join(file.read_bytes() for file in (tmp_path / "out").rglob("*") if file.is_file())
    assert [value for value in [*usernames, "Baker", "Hunter", "Mason", "kibiford"] if value.encode() in content] == []
    synthetic = pd.read_csv(tmp_path / "out/synthetic.csv")
    assert set(synthetic["col3"]) == {"open", "closed", "pending", "(replaced)"}
    assert (set(synthetic["col4"]), set(synthetic["col5"])) == (set(columns["col4"]), set(columns["col5"]))
    table_report = json.loads((tmp_path / "out/report.json").read_text())["table"]
    assert (table_report["ids"], table_report["masked"]) == (["handled_by", "col2"], ["col3"])
    for text in (" ".join(output.split()), (tmp_path / "out/report.html").read_text()):
        assert "numbered afresh: handled_by, col2." in text
        assert " in: col3." in text


@pytest.mark.parametrize(
    ("path", "expected_id_names"),
    [("adult/adult.csv", []), ("penguins/penguins.csv", []), ("give_me_some_credit/cs-training.csv.zip", [""])],
)
def test_reference_tables_keep_all_their_categories(reference_directory, path, expected_id_names):
    splits = read_splits(reference_directory / "tables" / path, 0, ParseOptions())

    assert ([column.name for column in splits.id_columns], splits.masked_column_names) == (expected_id_names, [])


def test_large_amounts_and_times_stay_in_range_and_integers_stay_integers(synthesise_rows):
    amounts = {"revenue": RNG.integers(5e8, 9e8, ROW_COUNT), "unix_time": RNG.integers(1.6e9, 1.7e9, ROW_COUNT)}
    amounts |= {f"count{index}": RNG.integers(1, 3000, ROW_COUNT) for index in range(20)}
    clock = [f"{8 + minutes // 60}:{minutes % 60:02}" for minutes in RNG.integers(600, size=ROW_COUNT)]

    sample = synthesise_rows(amounts | {"clock": clock})

    for name, real in amounts.items():
        assert sample[name].str.isdigit().all()
        assert sample[name].astype(int).between(real.min(), real.max()).all()
    assert sample["clock"].str.fullmatch(r"(0[89]|1[0-7]):[0-5]\d").all()


def test_long_numbers_under_an_unknown_header_need_an_option(synthesise_rows):
    columns = {"x": RNG.integers(5e8, 9e8, ROW_COUNT), "age": AGES}

    with pytest.raises(UserError, match=r"give --id x\. Otherwise give --number x"):
        synthesise_rows(columns)
    assert synthesise_rows(columns, numbers=["x"])["x"].astype(int).between(5e8, 9e8).all()


@pytest.mark.parametrize(
    "date_format",
    [
        *("%Y%m%d", "%d.%m.%y", "%m/%d/%y", "%d%b%Y", "%d/%b/%Y", "%Y-%b-%d", "%b-%d-%Y", "%B %dth, %Y"),
        *("%a, %d %b %Y 00:00:00 GMT", "%A, %B %d, %Y at 12:00 a.m.", "%Y-%m-%d 02:00:00+02"),
        *("%a %b %d 00:00:00 %Y", "%Y%m%dT000000", "%Y年%m月%d日"),
    ],
)
def test_common_date_formats_are_parsed(write_table, date_format):
    frame = read_frame(write_table({"day": DAYS.dt.strftime(date_format), "age": AGES}), ParseOptions())

    assert frame["day"].tolist() == DAYS.tolist()


@pytest.mark.parametrize("date_format", ["%Y-%m", "%m/%Y", "%b %Y"])
def test_a_month_is_read_as_its_first_day_and_a_season_as_a_category(write_table, date_format):
    seasons = np.array(["2008-09", "2009-10"])[AGES % 2]

    frame = read_frame(write_table({"month": DAYS.dt.strftime(date_format), "season": seasons}), ParseOptions())

    assert frame["month"].tolist() == [day.replace(day=1) for day in DAYS]
    assert frame["season"].tolist() == seasons.tolist()


@pytest.mark.parametrize("pattern", ["{}:30", "USD {}", "{} kg"])
def test_quantities_in_an_unknown_format_are_rejected_instead_of_replaced(synthesise_rows, pattern):
    with pytest.raises(UserError, match="which are not read as numbers, dates or times"):
        synthesise_rows({"x": [pattern.format(100 + index) for index in range(ROW_COUNT)], "age": AGES})


def test_two_digit_years_put_no_birth_in_the_future_and_are_rejected_if_ambiguous(write_table):
    births = DAYS - pd.DateOffset(years=44)

    assert (
        read_frame(write_table({"born": births.dt.strftime("%m/%d/%y")}), ParseOptions())["born"].tolist()
        == births.tolist()
    )
    with pytest.raises(UserError, match="whose century is unclear"):
        read_frame(write_table({"day": births.dt.strftime("%m/%d/%y")}), ParseOptions())


def test_inequalities_that_hold_in_every_real_row_hold_in_the_output(synthesise_rows):
    stays, children = (
        pd.to_timedelta(RNG.integers(1, 9, (2, ROW_COUNT)).ravel(), "D"),
        RNG.integers(4, size=ROW_COUNT),
    )
    discharged = DAYS + stays[:ROW_COUNT]
    columns = {"billed": discharged + stays[ROW_COUNT:], "discharged": discharged.mask(AGES < 25), "admitted": DAYS}
    columns |= {"children": children, "household": children + AGES % 3, "age": AGES, "age again": AGES}

    sample = synthesise_rows(columns)

    complete_rows = sample[sample["discharged"] != ""]
    assert (sample["admitted"] < sample["billed"]).all()
    assert (
        (complete_rows["admitted"] < complete_rows["discharged"])
        & (complete_rows["discharged"] < complete_rows["billed"])
    ).all()
    assert (sample["children"] <= sample["household"]).all()
    assert set(sample["household"]) <= set("012345")
    assert sample["age"].equals(sample["age again"])


def test_a_table_separated_by_spaces_is_rejected(tmp_path):
    (tmp_path / "table.txt").write_text("age hours\n" + "".join(f"{age} {age // 2}\n" for age in AGES))

    with pytest.raises(UserError, match=r"The separator in .* is a space"):
        read_frame(tmp_path / "table.txt", ParseOptions())
