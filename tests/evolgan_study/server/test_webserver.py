import io
import signal
from concurrent.futures import ThreadPoolExecutor
from urllib.request import HTTPCookieProcessor, build_opener

import psutil
import pytest

from console.services.process_pool import NICENESS_INCREMENT
from tests.support.processes import Server, wait_until
from tests.support.rater_client import RaterClient, read_body
from tests.support.transfers import read_archive_table, read_zip
from tests.support.web import fetch_status, fetch_url, post_one_vote, sign_in

pytestmark = [pytest.mark.embedded, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def study(make_study, admin_user):
    RaterClient(study := make_study()).answer_trials()
    return study


def create_staff_opener(server):
    return build_opener(HTTPCookieProcessor(sign_in(server.url, "password")[1]))


def find_pool_processes(server):
    """Return the multiprocessing children of the web processes, which are the grandchildren of `serve`."""
    (web_server,) = psutil.Process(server.process.pid).children()
    descendants = [process for web_process in web_server.children() for process in web_process.children()]
    return [process for process in descendants if "spawn_main" in " ".join(process.cmdline())]


@pytest.mark.parametrize("page", ["results/", "export/votes.csv", "study.zip"])
def test_votes_continue_while_a_low_priority_pool_process_hangs_and_dies(study, page):
    with Server(EVOLGAN_WEB_THREADS=1) as server, ThreadPoolExecutor() as executor:
        staff_opener, url = create_staff_opener(server), f"{server.url}/studies/{study.slug}/{page}"
        assert fetch_url(url)[0].startswith(server.url + "/sign-in/")
        assert find_pool_processes(server) == []
        assert fetch_status(url, staff_opener) == 200
        (pool_process,) = find_pool_processes(server)
        assert pool_process.nice() == min(19, pool_process.parent().nice() + NICENESS_INCREMENT)

        pool_process.send_signal(signal.SIGSTOP)
        try:
            pending_status = executor.submit(fetch_status, url, staff_opener)
            with pytest.raises(TimeoutError):
                pending_status.result(timeout=2)
            post_one_vote(f"{server.url}/s/{study.key}/")
            assert not pending_status.done()
        finally:
            pool_process.kill()

        assert (pending_status.result(), fetch_status(url, staff_opener)) == (503, 200)
        assert "Traceback" not in server.output


def test_downloads_from_the_pool_are_complete_and_its_process_exits_with_the_server(study, admin_client):
    votes_path = f"/studies/{study.slug}/export/votes.csv"

    with Server() as server:
        staff_opener = create_staff_opener(server)
        assert fetch_url(server.url + votes_path, staff_opener)[1] == read_body(admin_client.get(votes_path))
        pack = fetch_url(f"{server.url}/studies/{study.slug}/study.zip", staff_opener)[1]
        assert len(read_archive_table(read_zip(io.BytesIO(pack)), "raters.vote")) == 8
        (pool_process,) = find_pool_processes(server)
        assert server.stop() == 0
        assert server.output.count("\n") == 2, "Only the sign-in hint and the entry link are expected."

    wait_until(lambda: not pool_process.is_running() or pool_process.status() == psutil.STATUS_ZOMBIE)
