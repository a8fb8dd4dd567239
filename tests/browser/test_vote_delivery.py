import signal

from raters.models import Vote
from tests.support.processes import Server, find_free_port, wait_until
from tests.support.rating_page import RatingPage


def test_offline_vote_survives_closing_the_tab(rating_page, make_study):
    study = make_study()
    rating_page.start_study(study).wait_until_ready()
    context = rating_page.page.context
    context.set_offline(True)
    rating_page.choose_side("right")
    rating_page.page.close()
    context.set_offline(False)
    assert not Vote.objects.exists()

    new_tab = RatingPage(context.new_page())
    new_tab.page.goto(f"/s/{study.key}/")
    new_tab.page.get_by_role("link", name="Carry on").click()

    new_tab.wait_until_ready(2)
    assert wait_until(Vote.objects.first).choices.get().choice == "right"


def test_stale_browsers_vote_is_rejected_and_its_page_reloads(make_rating_page, make_study):
    current_page, stale_page = make_rating_page().start_study(make_study()), make_rating_page()
    current_page.wait_until_ready()
    stale_page.page.goto(current_page.page.url)
    stale_page.wait_until_ready(1)
    current_page.choose_side("left", times=3)
    wait_until(lambda: Vote.objects.count() == 3)

    stale_page.choose_side("right")

    stale_page.wait_until_ready(4)
    assert set(Vote.objects.values_list("choices__choice", flat=True)) == {"left"}


def test_vote_is_retried_after_a_proxy_error_page(rating_page, make_study):
    rating_page.start_study(make_study(scenes=1)).wait_until_ready()
    rating_page.page.route("**/vote", lambda route: route.fulfill(status=404, body="<h1>Not found</h1>"), times=2)

    rating_page.choose_side()

    rating_page.expect_finished()
    assert Vote.objects.count() == 1


def test_votes_survive_a_killed_and_restarted_server(make_rating_page, make_study):
    port = find_free_port()
    with Server(port=port) as server:
        rating_page = make_rating_page(server.url).start_study(make_study())
        rating_page.choose_side(times=2)
        rating_page.wait_until_ready(3)
        server.stop(signal.SIGKILL)
    rating_page.choose_side(times=2)
    rating_page.expect_text("No connection")

    with Server(port=port):
        rating_page.choose_side(times=4)
        rating_page.expect_finished()

    assert Vote.objects.count() == 8
