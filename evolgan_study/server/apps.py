from django.apps import AppConfig
from django.core import checks
from django.db.backends.signals import connection_created

from evolgan_study.checks import check_bucket, check_journal_mode, check_public_url
from evolgan_study.connections import close_at_thread_exit


class ServerConfig(AppConfig):
    name = "evolgan_study.server"

    def ready(self) -> None:
        connection_created.connect(close_at_thread_exit)
        for check in (check_bucket, check_journal_mode, check_public_url):
            checks.register(check, checks.Tags.security, deploy=True)
