import os
from pathlib import Path

import pytest
from django.conf import settings
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User

from console.permissions import Actor
from console.services.seeding import seed_study
from studies.lifecycle import open_study
from studies.spec.toml import parse_spec
from tests.support.images import CONDITIONS, write_image_directory
from tests.support.services import MISSING_PROGRAMS, get_shared_services
from tests.support.small_samples import IMAGE_SAMPLE_COUNTS, set_sample_counts
from tests.support.transfers import clear_storage

TEST_ACTOR = Actor("test", None)


def pytest_xdist_setupnodes():
    """Give each xdist worker one compute thread, since there is one worker per core. They inherit this environment."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")


def pytest_collection_modifyitems(config, items):
    """The scaled-out run repeats every test that uses the database, apart from the browser's and those marked."""

    def is_repeated(item):
        uses_database = item.get_closest_marker("django_db") or {"db", "transactional_db"} & set(item.fixturenames)
        return uses_database and not item.get_closest_marker("embedded") and item.path.parent.name != "browser"

    def is_selected(item):
        only_scaled_out = item.get_closest_marker("scaled_out")
        return only_scaled_out or is_repeated(item) if settings.SCALED_OUT else not only_scaled_out

    config.hook.pytest_deselected(items=[item for item in items if not is_selected(item)])
    items[:] = filter(is_selected, items)
    # Start the longest test first, so that the other xdist workers do not sit idle while it ends the run.
    items.sort(key=lambda item: item.path.name != "test_faults.py")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("EVOLGAN_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"EVOLGAN_NO_SKIPS is set, and this was {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def django_db_modify_db_settings_xdist_suffix():
    """Keep the database name, which subprocesses share. tests/settings.py gives each xdist worker its own."""


@pytest.fixture(scope="session")
def reference_directory():
    if not os.environ.get("EVOLGAN_REFERENCE_DATA"):
        pytest.skip("needs the reference data: set EVOLGAN_REFERENCE_DATA")
    return Path(os.environ["EVOLGAN_REFERENCE_DATA"])


@pytest.fixture(scope="session")
def services():
    if MISSING_PROGRAMS:
        pytest.skip(f"needs {', '.join(MISSING_PROGRAMS)}: .ci/run installs them")
    return get_shared_services()


@pytest.fixture
def scaled_out_environment(services):
    """The environment of an empty installation on PostgreSQL, Redis and S3. Add an EVOLGAN_DATA_DIR per host."""
    return services.create_installation()


@pytest.fixture(scope="session")
def admin_password_hash():
    return make_password("password")


@pytest.fixture
def admin_user(db, admin_password_hash):
    """pytest-django's fixture, with one hash for all tests. Computing it takes about half a second."""
    defaults = {"email": "admin@example.com", "password": admin_password_hash, "is_staff": True, "is_superuser": True}
    return User.objects.get_or_create(username="admin", defaults=defaults)[0]


@pytest.fixture
def isolated_storage():
    """Delete the files that earlier tests stored. A backup would copy them all."""
    clear_storage()


@pytest.fixture
def small_image_samples(monkeypatch):
    set_sample_counts(monkeypatch, IMAGE_SAMPLE_COUNTS)


@pytest.fixture
def make_study(db, tmp_path):
    """Seed a study of uploaded images. Calling it again with more conditions or scenes adds a wave."""

    def create_study(conditions=2, scenes=8, size=32, opened=True, **keys):
        keys = {"slug": "marsupials", "trials_per_rater": min(scenes, 40), **keys}
        write_image_directory(tmp_path / keys["slug"], CONDITIONS[:conditions], scenes, size)
        spec = parse_spec({"images": [{"folder": keys["slug"], "baseline": "original"}], **keys})
        study = seed_study(TEST_ACTOR, spec, tmp_path).study
        if opened:
            open_study(study, "test")
        return study

    return create_study


@pytest.fixture
def make_evolgan_study(db, tmp_path):
    """Seed a study on the bundled generator, without generating it."""

    def create_study(blocks=None, **keys):
        block = {name: keys.pop(name) for name in ("budgets", "alphas", "seeds") if name in keys}
        blocks = blocks or [{"dataset": "flowers", "budgets": [3], "seeds": 2, **block}]
        return seed_study(TEST_ACTOR, parse_spec({"slug": "evolved", "evolgan": blocks, **keys}), tmp_path).study

    return create_study
