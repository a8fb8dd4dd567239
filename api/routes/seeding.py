"""Upload files, add a condition from them, and follow their import."""

from typing import Annotated, Any, Literal

from ninja import Field, Router, Schema, Status
from pydantic import AfterValidator

from api.downloads import BINARY_SCHEMA
from api.errors import ApiError, Error
from api.requests import ApiRequest, get_object, get_study
from api.schemas import Digest, Identifier, RequestSchema
from console.remote_requests import ConditionRequest, StudyRequest
from console.services import jobs, remote_seeding, staging
from console.services.status import has_live_worker
from generation.models import Job
from generation.stimuli.staging import MAX_BATCH_BYTES
from studies.spec.fields import Line

router = Router(tags=["Uploading and seeding"])

MAX_QUERIED_DIGESTS = 10_000


def _validate_condition_name(name: str) -> str:
    if name.startswith(".") or "/" in name or "\\" in name or not name.isprintable():
        raise ValueError("use a name that a visible directory could have")
    return name


class FileQuery(RequestSchema):
    digests: list[Digest] = Field(max_length=MAX_QUERIED_DIGESTS, description="SHA-256 digests, in hexadecimal.")


class MissingFiles(Schema):
    missing: list[str]


class StoredBatch(Schema):
    file_count: int


class NewCondition(RequestSchema):
    name: Annotated[Line, AfterValidator(_validate_condition_name)]
    directory: Digest = Field(description="The digest of an uploaded manifest or zip of the condition's images.")
    dataset: Line | None = Field(None, description="The name of the images block, if the study has several.")
    missing: Literal["error", "skip"] | None = Field(
        None, description="What to do about a scene that has no image. By default, as in the block."
    )


class Seeding(Schema):
    id: int | None = Field(None, description="Null if the request needed no job.")
    slug: str
    state: str = Field(description="queued, running, done, failed or cancelled.")
    progress: float = Field(description="The approximate fraction of the images that have been read.")
    errors: list[Error] = Field([], description="Empty unless the state is failed.")
    new_pair_count: int = 0
    notes: list[str] = Field([], description="How the files were read, and any warnings.")
    has_worker: bool = Field(description="If false, a queued job waits until a worker starts.")


SEEDING_RESPONSES = {200: Seeding, 202: Seeding}


def _describe_job(request: ApiRequest, job: Job) -> Seeding:
    fields: dict[str, Any] = {"progress": 0}
    result = job.result or {}
    if job.state == Job.State.DONE:
        fields = result | {"progress": 1}
    elif job.state == Job.State.FAILED:
        fields["errors"] = result.get("errors") or [{"code": "job_failed", "path": [], "message": job.error}]
    else:
        fields["progress"] = result.get("progress", 0)
    slug = job.parameters["request"]["slug"]
    return Seeding(id=job.pk, slug=slug, state=job.state, has_worker=has_live_worker(request.auth), **fields)


def start_seeding(request: ApiRequest, change: StudyRequest | ConditionRequest) -> Status[Seeding]:
    outcome = remote_seeding.request_seeding(request.auth, change)
    if isinstance(outcome, Job):
        return Status(202, _describe_job(request, outcome))
    has_worker = has_live_worker(request.auth)
    return Status(200, Seeding(slug=change.slug, state="done", progress=1, has_worker=has_worker, **outcome._asdict()))


def _get_job(request: ApiRequest, seeding_id: int) -> Job:
    return get_object(remote_seeding.get_seeding_jobs(request.auth), "seeding", pk=seeding_id)


@router.post("/files/missing", response=MissingFiles, summary="Find the files to upload")
def find_missing_files(request: ApiRequest, body: FileQuery) -> MissingFiles:
    """Returns the digests of the files that the server lacks. It keeps a file for 7 days after its last use."""
    return MissingFiles(missing=staging.find_missing_files(request.auth, body.digests))


@router.post(
    "/files",
    response=StoredBatch,
    summary="Upload files",
    openapi_extra={"requestBody": {"required": True, "content": {"application/octet-stream": BINARY_SCHEMA}}},
)
def upload_files(request: ApiRequest) -> StoredBatch:
    """For each file, the body has a line with its SHA-256 digest, a space and its size, followed by its bytes.

    A batch has at most 5,000 files and 1 GiB, and is stored whole or not at all. A directory's manifest is one more
    file: a JSON object of digests by relative path.
    """
    length = request.headers.get("Content-Length", "")
    # Django reads a chunked body as empty, which would pass for a batch of no files.
    if not length.isdecimal():
        raise ApiError(411, "length_required", "The request needs a Content-Length header.")
    if int(length) > MAX_BATCH_BYTES:
        raise ApiError(413, "too_large", f"A batch may have at most {MAX_BATCH_BYTES:,} bytes, not {int(length):,}.")
    return StoredBatch(file_count=staging.store_files(request.auth, request))


@router.post("/studies/{slug}/conditions", response=SEEDING_RESPONSES, summary="Add a condition")
def add_condition(request: ApiRequest, slug: str, body: NewCondition) -> Status[Seeding]:
    """The files are matched to the study's scenes by name. Adding the same images again changes nothing."""
    return start_seeding(request, ConditionRequest(slug=get_study(request, slug).slug, **body.model_dump()))


@router.get("/seedings/{seeding_id}", response=Seeding, summary="Follow an import")
def get_seeding(request: ApiRequest, seeding_id: Identifier) -> Seeding:
    """The record is kept for a day after the job ends."""
    return _describe_job(request, _get_job(request, seeding_id))


@router.post("/seedings/{seeding_id}/cancel", response=Seeding, summary="Cancel an import")
def cancel_seeding(request: ApiRequest, seeding_id: Identifier) -> Seeding:
    jobs.cancel_job(request.auth, _get_job(request, seeding_id))
    return _describe_job(request, _get_job(request, seeding_id))
