from argparse import ArgumentParser
from typing import Any

from console.management.base import ProductCommand
from evolgan_core.db.locks import acquire_exclusive_lock
from evolgan_study.server.first_admin import create_first_admin, format_sign_in_hint
from evolgan_study.server.site import resolve_site, start_site
from evolgan_study.server.site_registry import register_site
from evolgan_study.server.supervisor import Supervisor
from raters.links import build_entry_url
from raters.scheduling.missing_images import restore_all_repaired_pairs
from studies.models import Study


class Command(ProductCommand):
    help = "Run the site and a worker, until Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="0.0.0.0 accepts connections from your network")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--no-worker", action="store_true", help="run only the web server")

    def handle(self, *_: Any, host: str, port: int, no_worker: bool, **__: Any) -> None:
        site = resolve_site(host, port)
        with register_site(site), Supervisor() as supervisor:
            with acquire_exclusive_lock("first-admin"):
                hint = format_sign_in_hint(show_password=create_first_admin())
            restore_all_repaired_pairs()
            start_site(supervisor, site, with_worker=not no_worker)
            self.write_line(f"Sign in: {site.url}/ {hint}")
            for study in Study.objects.filter(state=Study.State.OPEN).order_by("pk"):
                if study.spec.recruitment.via != "invitation":
                    self.write_line(f"Rate: {build_entry_url(study, site.url)} ({study.slug})")
            supervisor.run_until_interrupted()
