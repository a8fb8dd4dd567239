"""Delete a study. Every foreign key to its rows is protected, so nothing else can delete its votes with it."""

from django.db import transaction

from backups.study_tables import delete_study_rows
from console.permissions import Actor, require_admin
from evolgan_core.errors import UserError
from generation.jobs.image_deletion import request_image_deletion
from generation.stimuli.staging import delete_study_batches
from raters.models import Vote
from raters.platforms.prolific_submissions import check_prolific_settled
from studies.images.storage import get_image_digests
from studies.lifecycle import lock_study, log_event
from studies.models import Study


@transaction.atomic
def delete_study(actor: Actor, study: Study, confirmation: str) -> None:
    """`confirmation` must be the study's slug. A job then deletes the images that nothing else uses."""
    require_admin(actor)
    lock_study(study)
    if confirmation.strip() != study.slug:
        message = f"Type {study.slug} to delete the study. Nothing has been deleted."
        raise UserError(message, path=("confirmation",), code="mismatch")
    if study.state == Study.State.OPEN:
        raise UserError("The study is open, so raters may be voting. Pause or close it first.", code="study_open")
    check_prolific_settled(study)
    request_image_deletion(get_image_digests(Study.objects.filter(pk=study.pk)), study.slug)
    delete_study_batches(study.slug)
    vote_count = delete_study_rows(study.pk)[Vote]
    log_event(None, actor.name, f"Deleted the study {study.slug} ({study.title}), with {vote_count:,} answers.")
    study.delete()
