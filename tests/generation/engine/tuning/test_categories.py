"""Which text values are kept as ordinary categories. All the people are fictional."""

import pytest

from generation.engine.tuning.tables.categories import select_values_to_replace


@pytest.mark.parametrize(
    "values",
    [
        *("Yes,No", "M,F", "male,female", "low,medium,high", "Good,Fair,Poor", "Cash,Card,Transfer", "dog,cat"),
        *("White,Black", "Red,Green,Blue", "North,South,East,West", "April,May,June", "English,French,German"),
        *("nurse,baker,teacher,engineer,cook", "Strongly agree,Agree,Disagree", "Self-emp-inc,Local-gov,?"),
        *("Jordan,Chad,Georgia", "Deutschland,Frankreich", "Paris,London,Berlin", "Africa,Asia,North America"),
        *("A+,B-,AB+", "CA,NY,MA,AL", "01067,50667", "Q1 2020,Q2 2020", "<=50K,>50K", "9th,11th", "500-1000,100000+"),
    ],
)
def test_ordinary_categories_are_kept_under_an_unknown_header(values):
    assert select_values_to_replace("col1", values.split(",")) == set()


@pytest.mark.parametrize(
    "values",
    [
        *("jabaton", "jabaton,mebeley,none", "j.smith,m.jones", "smith1990,baker22", "@blue_sky,@red_fox"),
        *("Smith,Jones", "SMITH,JONES", "LEE,KIM,ANN", "Li,Wu,Ng", "O'Brien,McDonald", "Müller,Schmidt", "田中,佐藤"),
        *("Baker,Cook,Hunter", "baker,cook,mason", "Young,King,Hill,Wood", "Brown,White,Green,Baker", "Bill,Mark,Rose"),
        *("Abaton,Ebeley", "Bill Baker,Mark Cook", "Baker J,Cook M", "Dr Baker,none"),
        *("E1042,E1043", "emp-1042,emp-2011", "user12,user13", "555-0101,555-0102"),
    ],
)
def test_a_column_of_names_usernames_or_serial_numbers_is_replaced_entirely(values):
    assert select_values_to_replace("col1", values.split(",")) == set(values.split(","))


@pytest.mark.parametrize("value", ["jabaton", "Smith", "Garcia", "ask Baker", "Mark Cook", "E1042"])
def test_an_unrecognised_value_among_categories_is_replaced_alone(value):
    assert select_values_to_replace("status", ["open", "closed", "pending", value]) == {value}


@pytest.mark.parametrize(
    ("header", "values", "is_replaced"),
    [
        ("island", ["Biscoe", "Torgersen"], False),
        ("team", ["Biscoe", "Torgersen"], True),
        ("hair", ["Brown", "White"], False),
        ("handled_by", ["Brown", "White"], True),
        ("col1", ["JB", "MKT"], False),
        ("checked by", ["JB", "MKT"], True),
        ("company", ["John Smith", "Maria Garcia"], True),
    ],
)
def test_the_header_decides_ambiguous_values(header, values, is_replaced):
    assert select_values_to_replace(header, values) == (set(values) if is_replaced else set())
