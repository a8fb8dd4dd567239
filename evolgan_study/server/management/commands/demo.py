import os
import webbrowser
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from console.management.base import ProductCommand
from console.permissions import COMMAND_LINE_ACTOR
from console.services.seeding import seed_demo_study
from console.services.studies import retry_jobs
from evolgan_study.server.first_admin import create_first_admin, format_sign_in_hint
from evolgan_study.server.site import resolve_site, start_site
from evolgan_study.server.site_registry import register_site
from evolgan_study.server.supervisor import Supervisor
from generation.jobs.queue import check_no_stopped_jobs
from generation.stimuli.planning import get_generation_progress
from raters.links import build_entry_url

STUDY_FILE = Path(__file__).parents[2] / "demo.toml"


class Command(ProductCommand):
    help = "Seed the demo study once, and serve it while its pairs generate."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--no-browser", action="store_true", help="do not open the link")

    def handle(self, *_: Any, port: int, no_browser: bool, **__: Any) -> None:
        site = resolve_site("127.0.0.1", port)
        study = seed_demo_study(COMMAND_LINE_ACTOR, STUDY_FILE)
        # The previous run may have failed because it could not download the scorer's weights.
        retry_jobs(COMMAND_LINE_ACTOR, study)
        # The user is waiting for the first pairs. At the default niceness, any busy program would starve the worker.
        os.environ.setdefault("EVOLGAN_WORKER_NICENESS", "0")

        with register_site(site), Supervisor() as supervisor:
            create_first_admin()
            hint = format_sign_in_hint(show_password=True)
            if not get_generation_progress([study])[study.pk].ready:
                self.write_line(
                    "Evolving the first images. A first run also downloads a 100 MB network for the scorer."
                )
            start_site(supervisor, site, with_worker=True)
            while supervisor.poll_children() and not get_generation_progress([study])[study.pk].ready:
                check_no_stopped_jobs(study)
            if supervisor.interrupted:
                return
            entry_url = build_entry_url(study, site.url)
            self.write_line(f"Rate: {entry_url}\nResults: {site.url}/ (sign in {hint})\nPress Ctrl-C to stop.")
            if not no_browser:
                webbrowser.open(entry_url)
            supervisor.run_until_interrupted()
