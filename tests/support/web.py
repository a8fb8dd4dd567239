"""Make staff and rater requests to a real server over HTTP."""

import http.cookiejar
import re
from urllib.error import HTTPError
from urllib.request import HTTPCookieProcessor, Request, build_opener

from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart


def fetch_url(url, opener=None, **options):
    """Return the URL after redirects, and the response body."""
    with (opener or build_opener()).open(Request(url, **options), timeout=60) as response:
        return response.url, response.read()


def fetch_status(url, opener=None, **options):
    try:
        fetch_url(url, opener, **options)
    except HTTPError as error:
        return error.code
    return 200


def submit_form(url, opener, **fields):
    """Post `fields` with the CSRF token of the form at `url`. A value may be an open file."""
    token = re.search(rb'csrfmiddlewaretoken" value="(\w+)', fetch_url(url, opener)[1])[1].decode()
    headers = {"Content-Type": MULTIPART_CONTENT, "Origin": re.match(r".*?//[^/]+", url)[0]}
    data = encode_multipart(BOUNDARY, {"csrfmiddlewaretoken": token, **fields})
    return fetch_url(url, opener, data=data, headers=headers)


def sign_in(site_url, password, *handlers):
    """Sign in as admin. Return the overview's HTML and the cookie jar."""
    cookie_jar = http.cookiejar.CookieJar()
    opener = build_opener(HTTPCookieProcessor(cookie_jar), *handlers)
    url, content = submit_form(site_url + "/sign-in/", opener, username="admin", password=password)
    assert url == site_url + "/"
    return content.decode(), cookie_jar


def post_one_vote(entry_url, opener=None):
    """Enrol a new rater, load an image of their first trial, and vote."""
    rater_url, _ = fetch_url(entry_url, opener, data=b"")
    token = re.search(rb'"token": "(\w+)"', fetch_url(rater_url + "upcoming", opener, data=b"")[1])[1].decode()
    assert fetch_url(f"{rater_url}{token}/left.png", opener)[1].startswith((b"RIFF", b"\x89PNG"))
    fetch_url(rater_url + "vote", opener, data=f'{{"trial": "{token}", "choice": "left"}}'.encode())
