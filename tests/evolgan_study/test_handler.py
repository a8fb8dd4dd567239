"""Django's test client does not use FastPathHandler, so these tests call both handlers as a WSGI server would."""

import json
from unittest.mock import Mock

import pytest
from django.core.handlers.wsgi import WSGIHandler
from django.core.signals import request_started
from django.db import OperationalError
from django.test import RequestFactory

from evolgan_study import handler
from raters.models import Vote
from raters.views import api
from tests.support.rater_client import RaterClient

# The request signals close a connection that is in a transaction.
pytestmark = pytest.mark.django_db(transaction=True)


def call_application(application, method, path, body=b"", **environ):
    start_response = Mock()
    response = application(RequestFactory().generic(method, path, body, **environ).environ, start_response)
    status, headers = start_response.call_args.args
    return status, {name.lower(): value for name, value in headers}, b"".join(response)


@pytest.fixture
def requests(make_study):
    """The arguments of call_application for a vote and for an image."""
    rater_client = RaterClient(make_study())
    token = rater_client.get_trial_tokens()[0]
    vote = ("POST", rater_client.url + "vote", json.dumps({"trial": token, "choices": ["left"]}))
    return vote, ("GET", f"{rater_client.url}{token}/left.png")


def test_fast_path_responds_as_the_full_stack_does(requests, settings):
    vote, image = requests
    settings.SECURE_HSTS_SECONDS = 60

    def assert_same_response(expected_code, *arguments, **environ):
        on_request = Mock()
        request_started.connect(on_request)
        response = call_application(handler.FastPathHandler(), *arguments, **environ)
        request_started.disconnect(on_request)
        status, headers, body = call_application(WSGIHandler(), *arguments, **environ)
        assert not on_request.called
        assert status.startswith(str(expected_code))
        assert response == (status, {"content-length": str(len(body)), **headers}, body)

    assert_same_response(200, *vote)
    assert_same_response(200, *image)
    assert_same_response(200, "HEAD", image[1])
    assert_same_response(404, "GET", "/r/00/00/left.png")
    assert_same_response(405, "GET", vote[1])
    assert_same_response(400, *vote[:2], " " * 10_000 + vote[2])
    settings.SECURE_SSL_REDIRECT = True
    assert_same_response(301, *image)
    assert_same_response(200, *image, secure=True)
    assert Vote.objects.count() == 1


def test_unknown_host_is_rejected(requests):
    status, _, _ = call_application(handler.FastPathHandler(), *requests[0], HTTP_HOST="other.invalid")

    assert (status, Vote.objects.count()) == ("400 Bad Request", 0)


@pytest.mark.parametrize(("error", "expected_code"), [(OperationalError("is down"), 503), (KeyError("a bug"), 500)])
def test_failed_vote_is_logged_and_drops_a_broken_connection(requests, monkeypatch, caplog, error, expected_code):
    monkeypatch.setattr(api, "cast_vote", Mock(side_effect=error))
    monkeypatch.setattr(handler, "close_old_connections", close_old_connections := Mock())

    response = call_application(handler.FastPathHandler(), *requests[0])

    assert response[0].startswith(str(expected_code))
    assert error.args[0] in caplog.text
    assert close_old_connections.called
    assert response == call_application(WSGIHandler(), *requests[0])
