import io
import math

import pytest
from django.core.management import CommandError, call_command

from analytics.sample_size import ScoreMargin, build_budget_table, build_sample_size_table


def test_planner_page_shows_sample_sizes_and_validates_its_input(admin_client):
    assert b"Minimum sample sizes" in admin_client.get("/planner/").content
    assert b"greater than or equal to 51" in admin_client.get("/planner/?preference=50").content


def test_plan_command_prints_sample_sizes_and_names_an_invalid_option():
    call_command("plan", stdout=(output := io.StringIO()))

    assert "Minimum sample sizes" in output.getvalue()
    with pytest.raises(CommandError, match=r"--preference: .* greater than or equal to 51"):
        call_command("plan", preference=50)


def test_the_page_and_the_command_give_the_precision_of_a_budget(admin_client):
    call_command("plan", votes=6000, conditions=28, scenes=197, criteria=2, stdout=(output := io.StringIO()))
    html = admin_client.get("/planner/?votes=6000&conditions=28&scenes=197&criteria=2").text

    (row,) = (row for row in build_budget_table(6000, 28, 197, 40, 2).rows if row.is_total)
    # 6,000 trials of 8 s, and 150 raters who read for 45 s.
    assert row.cells[3:] == ["429", "150", "15.2"]
    for text in (html, output.getvalue()):
        assert "28 conditions and 197 scenes" in text
        assert all(cell in text for cell in row.cells)
        assert "Minimum sample sizes" not in text
    with pytest.raises(CommandError, match=r"--conditions: .* greater than or equal to 2"):
        call_command("plan", conditions=1)


def test_a_margin_of_400_elo_is_a_preference_of_ten_to_one():
    margin = ScoreMargin(math.log(10))

    assert (margin.elo, margin.preference) == pytest.approx((400, 10 / 11))


def test_a_budget_that_is_too_small_gets_no_prediction():
    assert {row.cells[1] for row in build_budget_table(10, 30, 100, 40).rows} == {"Too few votes"}


def test_more_criteria_need_more_scenes_but_fewer_votes_than_as_many_comparisons():
    def get_size(comparison_count, criterion_count):
        cells = build_sample_size_table(0.6, 0.8, comparison_count, 40, criterion_count).rows[0].cells
        return [int(cells[index].replace(",", "")) for index in (1, 3)]

    assert get_size(1, 4)[0] > get_size(1, 1)[0]
    assert get_size(1, 4)[1] < get_size(4, 1)[1]
