"""How long after the pause the next pair appears, in Chromium on a 20 Mbit/s link with 40 ms of latency.

python -m benchmarks.next_pair
"""

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks.installation import run_server
from benchmarks.simulated import create_study

from tests.support import chromium

PAUSE_MS, THINKING_MS, TRIAL_COUNT = 250, 800, 25
NETWORK_CONDITIONS = {"offline": False, "latency": 40, "downloadThroughput": 2_500_000, "uploadThroughput": 600_000}
# From the answer to the end of the first frame that shows the next pair.
MEASURE_VOTE_SCRIPT = """() => new Promise(resolve => {
    const screen = document.getElementById("screen"), startTime = performance.now();
    new MutationObserver(
        () => screen.dataset.state === "ready" && setTimeout(() => resolve(performance.now() - startTime)))
        .observe(screen, {attributeFilter: ["data-state"]});
    document.getElementById("left").click();
})"""


def main() -> None:
    studies = {size: create_study(f"size{size}", 2, 40, size, rating={"pause_ms": PAUSE_MS}) for size in (256, 512)}
    with run_server() as site_url, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium.find_executable(playwright))
        for size, study in studies.items():
            page = browser.new_page()
            page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", NETWORK_CONDITIONS)
            page.goto(f"{site_url}/s/{study.key}/")
            page.get_by_role("button", name="Start").click()
            page.locator("[data-state=ready]").wait_for()
            delays = []
            for _ in range(TRIAL_COUNT):
                page.wait_for_timeout(THINKING_MS)
                delays.append(page.evaluate(MEASURE_VOTE_SCRIPT) - PAUSE_MS)
            print(f"{size} px of noise: median {np.median(delays):.0f} ms, slowest {max(delays):.0f} ms")


if __name__ == "__main__":
    main()
