import shutil

from django.conf import settings

from evolgan_study.static_files import compute_directory_digest
from tests.support.processes import PROJECT_ROOT, Server
from tests.support.web import fetch_url

SCRIPT_PATH = "static/js/rating/rate.js"


def test_a_second_server_leaves_the_static_files_of_the_first_unchanged(tmp_path):
    def stat_static_files():
        return {path: (path.stat().st_ino, path.stat().st_ctime_ns) for path in (tmp_path / "static").rglob("*")}

    with Server(EVOLGAN_DATA_DIR=tmp_path) as first_server:
        initial_stats = stat_static_files()
        with Server(EVOLGAN_DATA_DIR=tmp_path) as second_server:
            scripts = [fetch_url(f"{server.url}/{SCRIPT_PATH}")[1] for server in (first_server, second_server)]

    assert scripts == [(PROJECT_ROOT / SCRIPT_PATH).read_bytes()] * 2
    assert stat_static_files() == initial_stats != {}


def test_static_files_of_another_release_get_another_directory(tmp_path):
    directory = shutil.copytree(PROJECT_ROOT / "static", tmp_path / "static")
    assert compute_directory_digest(directory) == settings.STATIC_ROOT.name

    (tmp_path / SCRIPT_PATH).write_text("")

    assert compute_directory_digest(directory) != settings.STATIC_ROOT.name
