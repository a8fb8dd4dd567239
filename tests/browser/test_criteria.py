import json

import pytest
from playwright.sync_api import expect

from raters.models import Trial, Vote
from tests.raters.helpers import TWO_CRITERIA, get_stored_choices, make_study_with_contexts
from tests.support.processes import wait_until
from tests.support.rating_page import PHONE_OPTIONS, find_accessibility_violations

THREE_CRITERIA = [*TWO_CRITERIA, {"key": "colour", "text": "Which image has the more natural colours, " * 3}]
# Longer than MIN_PRESS_INTERVAL_MS in questions.js.
READING_MS = 320


def wait_for_question(rating_page, number):
    rating_page.wait_until_ready()
    expect(rating_page.page.locator("#question-announcement")).to_contain_text(f"Question {number} of")
    rating_page.page.wait_for_timeout(READING_MS)


def test_questions_are_asked_in_turn_on_the_same_images_and_can_be_revisited(rating_page, make_study, tmp_path):
    study, page = make_study_with_contexts(make_study, tmp_path, 0, criteria=THREE_CRITERIA), rating_page.page
    page.goto(f"/s/{study.key}/")
    expect(page.locator("ol li")).to_contain_text(["looks better", "follows the prompt", "natural colours"])
    rating_page.click_button("Start")
    image_urls, frame_box = rating_page.get_image_urls(), page.locator("#left").bounding_box()
    assert "kite" not in page.content()

    page.keyboard.press("ArrowLeft")
    wait_for_question(rating_page, 2)
    expect(page.get_by_role("heading")).to_have_accessible_name("Which image follows the prompt better?")
    expect(page.locator("#caption")).to_have_text("A <b>red</b> kite")
    assert find_accessibility_violations(page) == []
    page.keyboard.press("Backspace")
    wait_for_question(rating_page, 1)
    assert "kite" not in page.content()
    for side, next_number in (("right", 2), ("right", 3)):
        rating_page.choose_side(side)
        wait_for_question(rating_page, next_number)
    rating_page.click_button("Back")
    wait_for_question(rating_page, 2)
    page.keyboard.press("ArrowLeft")
    wait_for_question(rating_page, 3)
    assert (rating_page.get_image_urls(), page.locator("#left").bounding_box()) == (image_urls, frame_box)
    assert not Vote.objects.exists()
    rating_page.choose_side("right")

    rating_page.wait_until_ready(2)
    assert "kite" not in page.content()
    assert wait_until(get_stored_choices) == [{"quality": "right", "alignment": "left", "colour": "right"}]


def test_repeated_input_answers_one_question_and_a_reload_restarts_only_the_current_trial(rating_page, make_study):
    page = rating_page.start_study(make_study(criteria=TWO_CRITERIA, rating={"pause_ms": 0})).page
    wait_for_question(rating_page, 1)

    page.locator("#left").dblclick(delay=200)
    wait_for_question(rating_page, 2)
    for _ in range(2):
        page.keyboard.down("ArrowRight")
        page.wait_for_timeout(READING_MS)
    page.keyboard.up("ArrowRight")
    wait_for_question(rating_page, 1)
    # A double tap, which a touch screen may report as two single clicks.
    page.locator("#right").evaluate("button => { button.click(); button.click(); }")
    wait_for_question(rating_page, 2)
    page.reload()

    rating_page.wait_until_ready(2)
    wait_for_question(rating_page, 1)
    assert wait_until(get_stored_choices) == [{"quality": "left", "alignment": "right"}]


def test_vote_queued_in_the_format_of_release_0_2_is_stored(rating_page, make_study):
    page = rating_page.start_study(make_study()).page
    rating_page.wait_until_ready()
    token = Trial.objects.get(position=0).token
    entry = json.dumps({"url": page.url + "vote", "vote": {"trial": token, "choice": "right", "ms": 900}})

    page.evaluate("([key, entry]) => localStorage.setItem(key, entry)", [f"vote:{token}", entry])
    page.reload()

    rating_page.wait_until_ready(2)
    assert wait_until(get_stored_choices) == [{"preference": "right"}]


@pytest.mark.parametrize("options", [{}, PHONE_OPTIONS], ids=["laptop", "phone"])
def test_preview_fits_three_references_beside_two_larger_images(
    make_rating_page, make_study, tmp_path, admin_user, options
):
    study = make_study_with_contexts(make_study, tmp_path, 3, size=256, criteria=TWO_CRITERIA, opened=False)
    rating_page = make_rating_page(**options)
    rating_page.sign_in()
    page = rating_page.page
    page.goto(study.get_absolute_url())
    page.get_by_role("link", name="Preview as a rater").click()
    rating_page.click_button("Start")

    file_names = [url.rsplit("/", 1)[1] for url in rating_page.get_image_urls()]
    left, *references, right = [frame.bounding_box() for frame in page.locator(".frame").all()]
    viewer = page.locator("#viewer").bounding_box()
    rating_page.choose_side()

    assert file_names == ["left.png", "reference.png", "reference2.png", "reference3.png", "right.png"]
    assert left["width"] == right["width"] > 1.4 * references[0]["width"] > 140
    for box in (left, *references, right):
        for start, length in (("x", "width"), ("y", "height")):
            assert viewer[start] - 1 <= box[start] <= viewer[start] + viewer[length] - box[length] + 1
    wait_for_question(rating_page, 2)
