from django.test import Client

from evolgan_study import health


def test_health_requires_neither_an_allowed_host_nor_https(db, settings):
    settings.SECURE_SSL_REDIRECT = True
    client = Client(headers={"Host": "192.0.2.1:8000"})

    assert client.get("/health").content == b"ok\n"
    assert client.get("/").status_code == 400


def test_health_all_names_the_failing_components(make_evolgan_study, client, monkeypatch):
    assert client.get("/health/all").status_code == 200

    make_evolgan_study()
    monkeypatch.setattr(health, "MIN_FREE_DISK_BYTES", 2**70)
    response = client.get("/health/all")

    assert (response.status_code, client.get("/health").status_code) == (503, 200)
    assert response.json() == {
        "database": "ok",
        "storage": "ok",
        "broker": "ok",
        "disk": "failing",
        "workers": "failing",
    }
