"""Simulated raters who vote over HTTP."""

import io

import httpx2
import numpy as np
from PIL import Image


def compute_redness(pixels):
    return pixels[..., 0].mean()


def simulate_rater(entry_url, criterion_count=1):
    """Enrol, and vote for the image with more red in each trial. Return the pixels of every image shown."""
    shown_images = []
    with httpx2.Client(timeout=60) as browser:
        rater_url = browser.post(entry_url).next_request.url
        for trial in browser.post(f"{rater_url}upcoming").json()["trials"]:
            left, right = (
                np.asarray(Image.open(io.BytesIO(browser.get(f"{rater_url}{trial['token']}/{side}.png").content)))
                for side in ("left", "right")
            )
            shown_images += [left, right]
            choice = "left" if compute_redness(left) > compute_redness(right) else "right"
            vote = {"trial": trial["token"], "choices": [choice] * criterion_count, "ms": 1500}
            browser.post(f"{rater_url}vote", json=vote).raise_for_status()
    return shown_images


def simulate_raters(study):
    """Add raters until enrolment ends. Return the pixels of every image shown."""
    shown_images = []
    while (status := study.get_status()).enrolment == "open":
        shown_images += simulate_rater(status.entry_url, len(status.criteria))
    return shown_images
