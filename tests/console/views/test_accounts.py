import pytest
from django.contrib.auth.models import User
from django.test import Client

from studies.models import Event

PASSWORD = "a long pass phrase"


def try_sign_in(password, username="colleague", ip_address="192.0.2.1"):
    """Return the signed-in client, or None."""
    client = Client(REMOTE_ADDR=ip_address)
    client.post("/sign-in/", {"username": username, "password": password})
    return client if client.get("/").status_code == 200 else None


def get_log_texts(actor_name):
    return list(Event.objects.filter(actor=actor_name).order_by("pk").values_list("text", flat=True))


@pytest.fixture
def colleague(admin_client):
    admin_client.post(
        "/accounts/", {"username": "colleague", "role": "researcher", "password1": PASSWORD, "password2": PASSWORD}
    )
    return User.objects.get(username="colleague")


def test_password_attempts_are_throttled_per_ip_address(admin_user):
    assert not any(try_sign_in("guess", "admin") for _ in range(10))

    assert not try_sign_in("password", "admin")
    assert try_sign_in("password", "admin", "192.0.2.2")
    assert get_log_texts("admin") == ["Was locked out at one address after 10 wrong passwords.", "Signed in."]


def test_role_and_membership_changes_take_effect_and_are_logged(make_study, admin_client, colleague):
    study, client = make_study(), try_sign_in(PASSWORD)
    changes = [
        (study.get_absolute_url() + "act", {"action": "add member", "user": colleague.pk}),
        (study.get_absolute_url() + "act", {"action": "remove member", "user": colleague.pk}),
        (f"/accounts/{colleague.pk}/", {"role": "admin"}),
        (f"/accounts/{colleague.pk}/", {"role": "off"}),
    ]

    statuses = []
    for url, data in changes:
        admin_client.post(url, data)
        statuses.append([client.get(page_url).status_code for page_url in (study.get_absolute_url(), "/accounts/")])

    assert statuses == [[200, 403], [404, 403], [200, 200], [302, 302]]
    assert get_log_texts("admin") == [
        "Added the researcher account colleague.",
        "Added the researcher colleague.",
        "Removed the researcher colleague.",
        "Changed the account colleague to: admin.",
        "Changed the account colleague to: deactivated.",
    ]


def test_an_admin_cannot_change_their_own_role(admin_client, admin_user):
    response = admin_client.post(f"/accounts/{admin_user.pk}/", {"role": "off"}, follow=True)

    assert "Only another admin" in response.text
    assert User.objects.filter(is_superuser=True, is_active=True).get() == admin_user


def test_a_weak_password_is_rejected(admin_client):
    data = {"username": "x", "role": "admin", "password1": "abc", "password2": "abc"}

    assert "too short" in admin_client.post("/accounts/", data).text
    assert not User.objects.filter(username="x").exists()


def test_a_new_password_ends_every_other_session(admin_client, colleague):
    client, other_client = try_sign_in(PASSWORD), try_sign_in(PASSWORD)
    own_change, admin_reset = (
        {"new_password1": password, "new_password2": password} for password in ("their own phrase", "one from an admin")
    )

    client.post("/password/", {"old_password": PASSWORD, **own_change})
    assert [client.get("/").status_code, other_client.get("/").status_code] == [200, 302]
    admin_client.post(f"/accounts/{colleague.pk}/", admin_reset)

    assert client.get("/").status_code == 302
    assert try_sign_in("one from an admin")
    assert "Changed their password." in get_log_texts("colleague")
