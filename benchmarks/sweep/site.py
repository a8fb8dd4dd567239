"""A case, and the populated site that it runs against."""

import json
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.handlers.wsgi import WSGIHandler
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.test import Client as Browser

from benchmarks.resource_usage import Usage, measure_process
from benchmarks.sweep.inputs import EXPERIMENT, FINISHED, LEADERBOARD, Size

from console.permissions import COMMAND_LINE_ACTOR
from console.services import prolific, scorers, studies
from evolgan_client import Client
from generation.models import Job
from raters.models import ProlificStudy, ProlificSubmission
from studies.models import Study
from tests.support.api import ApiClient
from tests.support.prolific import PUBLIC_URL, TOKEN, ProlificStandIn, connect_stand_in
from tests.support.scorers import create_trained_scorer
from tests.support.tokens import create_token
from tests.sweep.pages import build_page_requests

ADMIN_NAME, MEMBER_NAME = "admin", "colleague"
INPUT_DIRECTORY_NAME, PROLIFIC_STATE_NAME = "sweep-inputs", "prolific.json"
RAISED_PLACE_COUNT = 10_000

# It may return the Usage of a child process, which then replaces that of the call.
type Action = Callable[[], object]


@dataclass(frozen=True)
class Case:
    # "page", "command", "api" or "client".
    kind: str
    # The name of a route, a command with its action, an operation or a method.
    target: str
    # Makes the state that the action needs, which is not measured, and returns the action.
    prepare: Callable[[Site], Action]
    variant: str = ""

    @property
    def name(self) -> str:
        return f"{self.kind} {self.target}" + (f" ({self.variant})" if self.variant else "")


class _QuietRequestHandler(WSGIRequestHandler):
    # A response's headers and body are separate writes, and a delayed acknowledgement would add 40 ms between them.
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        pass


class Site:
    """Each case runs in a fork, so its cached properties and its threads end with it."""

    def __init__(self, size: Size, output_directory: Path) -> None:
        self.size, self.output_directory = size, output_directory
        self.input_directory = settings.DATA_DIR / INPUT_DIRECTORY_NAME
        self.leaderboard, self.experiment, self.finished = (
            Study.objects.get(slug=slug) for slug in (LEADERBOARD, EXPERIMENT, FINISHED)
        )
        self.admin, self.browser = User.objects.get(username=ADMIN_NAME), Browser()
        self.browser.force_login(self.admin)
        self.api, self.token = ApiClient(self.admin), create_token(self.admin)
        self.pages = {
            study.slug: build_page_requests(study, self.browser) for study in (self.leaderboard, self.experiment)
        }
        self.pseudonym = self.leaderboard.raters.earliest("pk").pseudonym
        self.variables: dict[str, object] = {}

    @cached_property
    def client(self) -> Client:
        """The server is a thread of this process, so a call's usage includes both ends."""
        server = ThreadedWSGIServer(("127.0.0.1", 0), _QuietRequestHandler)
        server.set_app(WSGIHandler())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return Client(f"http://127.0.0.1:{server.server_port}", self.token, max_retries=0, show_progress=False)

    @cached_property
    def prolific(self) -> ProlificStandIn:
        """The stand-in on which the leaderboard is published, with a submission from each rater."""
        stand_in = ProlificStandIn().__enter__()
        vars(stand_in).update(json.loads((self.input_directory / PROLIFIC_STATE_NAME).read_text()))
        connect_stand_in(settings, stand_in)
        self.variables |= {
            "PROLIFIC_API_URL": stand_in.url,
            "PROLIFIC_API_TOKEN": TOKEN,
            "EVOLGAN_PUBLIC_URL": PUBLIC_URL,
        }
        return stand_in

    def connect_prolific(self) -> ProlificStandIn:
        return self.prolific

    def revert_to_prolific_draft(self) -> None:
        self.prolific.study["status"], self.prolific.submissions = "UNPUBLISHED", []
        ProlificSubmission.objects.all().delete()
        ProlificStudy.objects.update(status=ProlificStudy.Status.UNPUBLISHED)

    def disconnect_prolific(self) -> None:
        self.connect_prolific()
        prolific.disconnect_study(COMMAND_LINE_ACTOR, self.leaderboard)

    def quote_cost(self, place_count: int | None = None) -> int:
        self.connect_prolific()
        return prolific.quote_cost(COMMAND_LINE_ACTOR, self.leaderboard, place_count).cost_cents

    def pause_leaderboard(self) -> None:
        studies.pause_study(COMMAND_LINE_ACTOR, self.leaderboard)

    def prepare_deletion(self) -> None:
        prolific.disconnect_study(COMMAND_LINE_ACTOR, self.leaderboard)
        self.pause_leaderboard()

    def seal_leaderboard(self) -> None:
        studies.set_sealed(COMMAND_LINE_ACTOR, self.leaderboard, True)

    def exclude_rater(self) -> None:
        self.api.post(f"/studies/{LEADERBOARD}/raters/{self.pseudonym}/exclude", {"reason": "Simulated."})

    def create_scorer(self) -> None:
        """Create the scorer "taste", whose files no other case needs."""
        create_trained_scorer("taste")

    def queue_scorer(self) -> None:
        scorers.start_scorer_training(COMMAND_LINE_ACTOR, self.finished, "taste", None)

    def queue_jobs(self) -> None:
        Job.objects.for_study(self.experiment).update(state=Job.State.QUEUED)

    def get_failed_job_id(self) -> int:
        return Job.objects.for_study(self.experiment).filter(state=Job.State.FAILED).earliest("pk").pk

    def prepare_command(self, *arguments: object, is_ready: Callable[[str], object] | None = None) -> Action:
        command = [sys.executable, "-m", "evolgan_study", *map(str, arguments)]

        def run_command() -> Usage:
            return measure_process(command, self.variables, is_ready)

        return run_command


def add_setup(set_up: Callable[[Site], object] | None, prepare: Callable[[Site], Action]) -> Callable[[Site], Action]:
    def prepare_after_setup(site: Site) -> Action:
        if set_up:
            set_up(site)
        return prepare(site)

    return prepare_after_setup


def resolve_value(value: Any, site: Site) -> Any:
    """A case's argument may be a function of the site."""
    return value(site) if callable(value) else value
