"""The rater's main path in an installed Firefox."""

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from raters.models import Vote
from tests.support.firefox import open_firefox
from tests.support.rating_page import build_prompt, make_study_with_prompts


@pytest.fixture
def firefox(blocks_cookies, monkeypatch):
    with open_firefox(monkeypatch, blocks_cookies) as driver:
        yield driver


def wait_for_trial(driver, position):
    driver.find_element(By.CSS_SELECTOR, f"[data-state=ready] #progress[value='{position}']")


def click_button(driver, name):
    driver.find_element(By.XPATH, f"//button[normalize-space()='{name}' and not(ancestor::*[@hidden])]").click()


@pytest.mark.parametrize("blocks_cookies", [False, True], ids=["cookies-allowed", "cookies-blocked"])
def test_rater_completes_a_study_in_firefox(transactional_db, server, firefox, make_study, tmp_path, blocks_cookies):
    recruitment = {"via": "platform", "id_parameter": "id", "exits": {"completed": {"code": "DONE42"}}}
    keys = {"recruitment": recruitment, "rating": {"consent": "We store your answers."}}
    study = make_study_with_prompts(make_study, tmp_path, [build_prompt(400)] * 3, reference_count=1, **keys)
    firefox.get(f"{server.url}/s/{study.key}/?id=a")
    assert firefox.execute_script("try { return !localStorage; } catch { return true; }") == blocks_cookies

    firefox.find_element(By.NAME, "consent").click()
    click_button(firefox, "Continue")
    click_button(firefox, "Start")
    wait_for_trial(firefox, 0)
    left_size, right_size = firefox.execute_script(
        "return [...document.querySelectorAll('[data-choice] img')].map(image => [image.width, image.height])"
    )
    caption = firefox.find_element(By.ID, "caption")
    assert left_size == right_size
    assert min(left_size) > 300
    assert caption.text == build_prompt(400)
    assert caption.get_property("scrollHeight") == caption.get_property("clientHeight")

    firefox.find_element(By.ID, "right").click()
    wait_for_trial(firefox, 1)
    assert firefox.find_element(By.ID, "right").value_of_css_property("outline-style") == "none"
    ActionChains(firefox).send_keys(Keys.ARROW_LEFT).perform()
    wait_for_trial(firefox, 2)
    firefox.find_element(By.ID, "right").send_keys(Keys.SPACE)

    assert firefox.find_element(By.ID, "code").text == "DONE42"
    votes = Vote.objects.order_by("trial__position")
    assert list(votes.values_list("choices__choice", flat=True)) == ["right", "left", "right"]
    assert all(0 < vote.response_ms < 60_000 for vote in votes)
