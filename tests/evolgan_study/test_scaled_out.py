"""Several cluster, simulated by processes with separate data directories."""

import csv
import json
import re
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.request import HTTPCookieProcessor, build_opener

import psycopg
import pytest
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage

from evolgan_core.outages import StorageUnavailableError
from evolgan_core.storage.s3 import BucketStorage
from generation.engine.catalogue import BUNDLED_DIRECTORY
from studies.images.storage import get_image_key
from studies.models import Stimulus
from tests.support.images import CONDITIONS, write_image_directory, write_photos
from tests.support.processes import Server, SmallSampleWorker, find_free_port, run_command, wait_until
from tests.support.rater_client import RaterClient
from tests.support.services import BUCKET
from tests.support.web import fetch_status, fetch_url, sign_in, submit_form

pytestmark = pytest.mark.scaled_out
DEPLOY_CHECK_ARGUMENTS = ("check", "--deploy")
PUBLIC_URL_VARIABLES = {"EVOLGAN_PUBLIC_URL": "https://study.example.org"}
SEED_COUNT = 12
STUDY_FILE = f"""
slug = "distributed"
ratings_per_pair = 1
trials_per_rater = 6
compare = [["flowers", "uploaded"], ["flowers/realism/b3/a1", "flowers"]]
recruitment = {{ enrolments_per_address = 2 }}

[[evolgan]]
dataset = "flowers"
budgets = [3]
alphas = [1]
seeds = {SEED_COUNT}

[[evolgan]]
dataset = "uploaded"
seeds = {SEED_COUNT}
"""


class Cluster(ExitStack):
    """Two workers and two web servers. All start at once on an empty database, which each of them would migrate."""

    def __init__(self, variables, directory):
        super().__init__()
        self.variables, self.directory = variables, directory

    def start(self):
        self.workers = [self.enter_context(SmallSampleWorker(**self.get_variables(host))) for host in ("gpu0", "gpu1")]
        with ThreadPoolExecutor() as pool:
            self.servers = list(
                pool.map(lambda host: self.enter_context(Server(**self.get_variables(host))), ("web0", "web1"))
            )
        self.site_urls = [server.url for server in self.servers]
        (password,) = (file.read_text().strip() for file in self.directory.glob("web?/admin-password.txt"))
        self.staff_opener = build_opener(HTTPCookieProcessor(sign_in(self.site_urls[0], password)[1]))
        self.wait_for_rows("generation_worker", 2)

    def get_variables(self, host):
        return {**self.variables, "EVOLGAN_DATA_DIR": self.directory / host, "EVOLGAN_WEB_PROCESSES": 1}

    def run_on_new_host(self, *arguments):
        result = run_command(*arguments, **self.get_variables("temporary"))
        assert result.returncode == 0, result.stderr
        shutil.rmtree(self.directory / "temporary")

    def upload_file(self, url_path, path, **fields):
        with Path(path).open("rb") as file:
            submit_form(self.site_urls[0] + url_path, self.staff_opener, file=file, **fields)

    def wait_for_rows(self, from_clause, min_count=1):
        with psycopg.connect(self.variables["DATABASE_URL"], autocommit=True) as database:
            wait_until(lambda: database.execute(f"SELECT COUNT(*) FROM {from_clause}").fetchone()[0] >= min_count, 240)

    @contextmanager
    def suspend_worker(self, index):
        self.workers[index].process.send_signal(signal.SIGSTOP)
        yield
        self.workers[index].process.send_signal(signal.SIGCONT)


@pytest.fixture(scope="module")
def cluster(services, tmp_path_factory):
    with Cluster(services.create_installation(), tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.start()
        yield cluster
        assert not [process.output for process in cluster.workers + cluster.servers if "Traceback" in process.output]
        assert not list(cluster.directory.glob("*/files"))


def test_one_study_runs_through_two_workers_and_two_web_servers_that_share_no_disk(cluster, tmp_path):
    site_urls, staff_opener = cluster.site_urls, cluster.staff_opener
    (tmp_path / "study.toml").write_text(STUDY_FILE)
    # Each worker runs alone for a while, so that both must download the checkpoint.
    with cluster.suspend_worker(1):
        cluster.upload_file(
            "/datasets/add/checkpoint/", BUNDLED_DIRECTORY / "flowers/generator.safetensors", name="uploaded"
        )
        cluster.wait_for_rows("generation_datasetsamples WHERE dataset = 'uploaded'")
    with cluster.suspend_worker(0):
        cluster.run_on_new_host("seed", tmp_path / "study.toml", "--open")
        cluster.wait_for_rows("studies_pair WHERE state = 'ready'")
    cluster.wait_for_rows("studies_pair WHERE state = 'ready'", 2 * SEED_COUNT)

    study_page = fetch_url(site_urls[1] + "/studies/distributed/", staff_opener)[1].decode()
    entry_path = re.search(r"/s/\w{12}/", study_page)[0]
    rater_path = fetch_url(site_urls[0] + entry_path, data=b"")[0].removeprefix(site_urls[0])
    for index, trial in enumerate(json.loads(fetch_url(site_urls[1] + rater_path + "upcoming", data=b"")[1])["trials"]):
        first_url, second_url = site_urls[index % 2] + rater_path, site_urls[1 - index % 2] + rater_path
        image_path = f"{trial['token']}/left.png"
        assert fetch_url(first_url + image_path)[1] == fetch_url(second_url + image_path)[1]
        fetch_url(second_url + "vote", data=json.dumps({"trial": trial["token"], "choice": "left"}).encode())
    cluster.run_on_new_host("export", "distributed", "--pictures", "--out", tmp_path / "out")

    assert [fetch_status(url + entry_path, data=b"") for url in site_urls] == [200, 429]
    assert fetch_status(site_urls[0] + "/health/all") == 200
    votes = fetch_url(site_urls[1] + "/studies/distributed/export/votes.csv", staff_opener)[1]
    assert votes == (tmp_path / "out/votes.csv").read_bytes()
    assert len(votes.splitlines()) == 1 + 6
    with (tmp_path / "out/stimuli.csv").open(encoding="utf-8-sig") as file:
        assert [(tmp_path / "out" / row["file"]).is_file() for row in csv.DictReader(file)] == [True] * 3 * SEED_COUNT
    assert {path.parts[-4] for path in cluster.directory.glob("*/cache/weights/*")} == {"gpu0", "gpu1"}


def test_a_worker_processes_uploads_from_one_web_server_and_another_serves_the_results(cluster, tmp_path):
    write_image_directory(tmp_path / "renders", CONDITIONS[:2], 3)
    directories = (tmp_path / "renders", write_photos(tmp_path / "photos"))
    renders_zip, photos_zip = (shutil.make_archive(directory, "zip", directory) for directory in directories)

    cluster.upload_file("/datasets/add/photographs/", photos_zip, name="blobs", size=64, minutes=0.01, recipe="fastgan")
    cluster.upload_file("/pictures/", renders_zip, name="renders")
    submit_form(cluster.site_urls[1] + "/pictures/renders/", cluster.staff_opener, pairing="name")

    cluster.wait_for_rows("generation_upload WHERE image_set IS NOT NULL")
    cluster.wait_for_rows("generation_dataset WHERE name = 'blobs'")
    page = fetch_url(cluster.site_urls[1] + "/datasets/blobs/", cluster.staff_opener)[1].decode()
    sample_path = re.search(r"/samples/\w+\.png", page)[0]
    assert fetch_url(cluster.site_urls[1] + sample_path, cluster.staff_opener)[1].startswith(b"\x89PNG")


def test_an_image_in_the_bucket_is_private_and_is_served_without_bucket_headers(make_study, services):
    rater_client = RaterClient(make_study())
    key = f"{default_storage.location}/{get_image_key(Stimulus.objects.first().digest)}"

    trial_url = rater_client.url + rater_client.get_trial_tokens()[0]
    responses = [rater_client.client.get(f"{trial_url}/{side}.png") for side in ("left", "right")]

    assert services.object_store.client.head_object(Bucket=BUCKET, Key=key)["Metadata"] == {}
    assert [fetch_status(f"{services.object_store.url}/{BUCKET}/{path}") for path in (key, "")] == [403, 403]
    headers = [{name: value for name, value in response.items() if name != "Content-Length"} for response in responses]
    assert headers[0] == headers[1]
    assert not {"ETag", "Last-Modified", "Location"} & set(headers[0])


def test_deploy_check_detects_a_public_bucket(scaled_out_environment, services):
    assert "no issues" in run_command(*DEPLOY_CHECK_ARGUMENTS, **scaled_out_environment, **PUBLIC_URL_VARIABLES).stdout

    services.object_store.client.create_bucket(Bucket="open")
    statement = {"Effect": "Allow", "Principal": "*", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::open/*"}
    policy = json.dumps({"Version": "2012-10-17", "Statement": [statement]})
    services.object_store.client.put_bucket_policy(Bucket="open", Policy=policy)

    variables = scaled_out_environment | PUBLIC_URL_VARIABLES | {"EVOLGAN_STORAGE_URL": "s3://open"}
    assert "Anyone can read" in run_command(*DEPLOY_CHECK_ARGUMENTS, **variables).stderr


def test_a_missing_file_is_distinguished_from_a_missing_or_unreachable_bucket(services, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda _: None)
    with pytest.raises(FileNotFoundError):
        default_storage.open("missing")
    for bucket, endpoint_url in (
        ("misspelt", services.object_store.url),
        (BUCKET, f"http://127.0.0.1:{find_free_port()}"),
    ):
        with pytest.raises(StorageUnavailableError, match=bucket):
            BucketStorage(bucket_name=bucket, endpoint_url=endpoint_url).open("missing")


def test_a_multipart_upload_is_read_back_completely():
    content = bytes(range(256)) * 80_000

    with default_storage.open(default_storage.save("weights/large", ContentFile(content))) as file:
        assert (file.size, file.read()) == (len(content), content)


def test_machines_that_share_a_bucket_must_share_a_secret_key(scaled_out_environment, tmp_path):
    result = run_command(
        "serve", "--port", 0, **scaled_out_environment | {"EVOLGAN_SECRET_KEY": ""}, EVOLGAN_DATA_DIR=tmp_path
    )

    assert (result.returncode, "EVOLGAN_SECRET_KEY is not set" in result.stderr) == (1, True)


@pytest.mark.django_db(transaction=True)
def test_a_worker_without_the_shared_storage_does_not_start(make_study):
    make_study()

    assert "the same EVOLGAN_STORAGE_URL" in run_command("worker", EVOLGAN_STORAGE_URL="").stderr
