"""Find a browser for the tests. Run as a module, it fails if there is none."""

import os
import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

EXECUTABLE_NAMES = (
    # It renders no browser interface, and so needs less processor time.
    "chromium-headless-shell",
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)


def find_executable(playwright):
    paths = [
        os.environ.get("EVOLGAN_TEST_BROWSER"),
        *map(shutil.which, EXECUTABLE_NAMES),
        playwright.chromium.executable_path,
    ]
    return next((path for path in paths if path and Path(path).exists()), None)


if __name__ == "__main__":
    with sync_playwright() as playwright:
        sys.exit(find_executable(playwright) is None)
