from raters.models import Rater, Vote
from tests.support.rating_page import RatingPage


def test_two_tabs_stay_synchronised(rating_page, make_study):
    rating_page.start_study(make_study(scenes=4)).wait_until_ready()
    other_tab = RatingPage(rating_page.page.context.new_page())
    other_tab.page.goto(rating_page.page.url)

    for number, tab in enumerate([rating_page, other_tab, rating_page, other_tab], 1):
        tab.wait_until_ready(number)
        tab.choose_side("left" if tab is rating_page else "right")

    rating_page.expect_finished()
    other_tab.expect_finished()
    assert (
        list(Vote.objects.order_by("trial__position").values_list("choices__choice", flat=True))
        == ["left", "right"] * 2
    )


def test_start_in_two_tabs_enrols_one_rater_and_someone_else_enrols_another(rating_page, make_study):
    study, other_tab = make_study(), RatingPage(rating_page.page.context.new_page())
    for tab in (rating_page, other_tab):
        tab.page.goto(f"/s/{study.key}/")
    for tab in (rating_page, other_tab):
        tab.click_button("Start")
        tab.wait_until_ready(1)
    assert Rater.objects.count() == 1

    rating_page.page.goto(f"/s/{study.key}/")
    rating_page.page.locator("#new-rater").click()
    rating_page.click_button("Start")
    rating_page.wait_until_ready(1)

    assert Rater.objects.count() == 2


def test_offline_votes_from_a_closed_tab_are_sent_and_their_trials_skipped(rating_page, make_study):
    rating_page.start_study(make_study(scenes=3)).wait_until_ready(1)
    other_tab = RatingPage(rating_page.page.context.new_page())
    other_tab.page.route("**/vote", lambda route: route.abort())
    other_tab.page.goto(rating_page.page.url)
    other_tab.choose_side("right", times=2)
    other_tab.wait_until_ready(3)
    other_tab.page.close()

    rating_page.wait_until_ready(3)
    rating_page.choose_side("left")

    rating_page.expect_finished()
    assert list(Vote.objects.order_by("trial__position").values_list("choices__choice", flat=True)) == [
        "right",
        "right",
        "left",
    ]


def test_rating_works_when_broadcast_channel_is_blocked(rating_page, make_study):
    rating_page.page.add_init_script("BroadcastChannel = function () { throw new DOMException('', 'SecurityError'); }")

    rating_page.start_study(make_study(scenes=2)).choose_side(times=2)

    rating_page.expect_finished()
    assert Vote.objects.count() == 2
