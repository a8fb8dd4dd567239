import pytest
from django.core.exceptions import PermissionDenied

from console.permissions import COMMAND_LINE_ACTOR, Actor
from console.services.jobs import cancel_job, delete_dataset_job, retry_job
from evolgan_core.errors import UserError
from generation.models import Job
from studies.models import Event


@pytest.mark.parametrize(
    ("service", "state"), [(cancel_job, "queued"), (retry_job, "failed"), (delete_dataset_job, "failed")]
)
def test_service_requires_an_admin(django_user_model, service, state):
    job = Job.objects.create(kind=Job.Kind.DATASET, parameters={"name": "cats"}, state=state)
    researcher = Actor.from_user(django_user_model.objects.create(username="researcher"))

    with pytest.raises(PermissionDenied):
        service(researcher, job)

    assert Job.objects.get().state == state


def test_cancel_and_retry_are_logged_only_if_they_change_the_job(make_evolgan_study):
    study, job = make_evolgan_study(), Job.objects.get()

    for service in (retry_job, cancel_job, cancel_job, retry_job):
        service(COMMAND_LINE_ACTOR, job)

    assert list(Event.objects.filter(actor="command line").order_by("pk").values_list("study", "text")) == [
        (study.pk, "Cancelled the job for flowers, seeds 0–1."),
        (study.pk, "Retried the job for flowers, seeds 0–1."),
    ]


@pytest.mark.parametrize(
    ("kind", "state", "expected_code"), [("stimuli", "failed", "job_kind"), ("dataset", "running", "job_not_stopped")]
)
def test_only_a_stopped_dataset_job_can_be_deleted(db, kind, state, expected_code):
    job = Job.objects.create(kind=kind, parameters={}, state=state)

    with pytest.raises(UserError) as exception_info:
        delete_dataset_job(COMMAND_LINE_ACTOR, job)

    assert [detail.code for detail in exception_info.value.errors] == [expected_code]
    assert Job.objects.get().state == state
