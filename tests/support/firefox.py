"""Start an installed Firefox. It uses Selenium, since Playwright does not support Firefox ESR."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService

FIREFOX_NAMES = ("firefox-esr", "firefox", "/Applications/Firefox.app/Contents/MacOS/firefox")
# .ci/run installs the second.
DRIVER_NAMES = ("geckodriver", Path.home() / ".cache/evolgan-study/geckodriver/bin/geckodriver")
# In addition to geckodriver's defaults, which disable updates, telemetry and Safe Browsing.
NO_NETWORKING_PREFERENCES = {
    "app.normandy.enabled": False,
    "browser.region.network.url": "",
    "browser.topsites.contile.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.blocklist.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
# This value rejects all cookies, and with them localStorage and BroadcastChannel.
BLOCKED_COOKIE_PREFERENCES = {"network.cookie.cookieBehavior": 2}
ELEMENT_TIMEOUT_SECONDS = 30


def find_executable(names):
    return next(filter(None, map(shutil.which, map(str, names))), None)


@contextmanager
def open_firefox(monkeypatch, blocks_cookies=False):
    firefox_path, driver_path = find_executable(FIREFOX_NAMES), find_executable(DRIVER_NAMES)
    if not (firefox_path and driver_path):
        pytest.skip("needs Firefox and geckodriver")
    options = FirefoxOptions()
    options.binary_location = firefox_path
    options.add_argument("-headless")
    options.preferences.update(NO_NETWORKING_PREFERENCES | (BLOCKED_COOKIE_PREFERENCES if blocks_cookies else {}))
    # Selenium would send its requests for the driver through a proxy in the environment.
    monkeypatch.setenv("no_proxy", "localhost,127.0.0.1")
    # With this variable, Firefox exits rather than connect to a non-local address.
    environment = os.environ | {"MOZ_DISABLE_NONLOCAL_CONNECTIONS": "1"}
    # Given the driver's path, Selenium downloads nothing.
    with Firefox(options, FirefoxService(driver_path, env=environment)) as driver:
        driver.implicitly_wait(ELEMENT_TIMEOUT_SECONDS)
        yield driver
