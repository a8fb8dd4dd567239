"""The Celery app. Only the worker imports the tasks, and with them torch."""

from celery import Celery

app = Celery("evolgan_study", include=["generation.tasks"])
app.config_from_object("django.conf:settings", namespace="CELERY")
app.set_default()
