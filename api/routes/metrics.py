"""Add, list and remove a study's metrics. Their accuracies are part of its results."""

from ninja import Query, Router, Status
from pydantic import BaseModel, Field

from api.paging import Page, PageQuery, paginate_list
from api.requests import ApiRequest, get_study
from api.schemas import RequestSchema
from console.services import metrics as services
from evolgan_core.errors import UserError
from studies.metrics.names import DIRECTION_ERROR_CODES, DIRECTION_REMEDY
from studies.models import Study
from studies.spec.fields import Line
from studies.spec.schema import MAX_METRIC_COUNT

router = Router(tags=["Metrics"])
PATH = "/studies/{slug}/metrics"


class StudyMetric(BaseModel):
    name: str
    kind: str = Field(description="table, reference or scorer.")
    description: str
    higher_is_better: bool
    trained_on_study: bool = Field(description="Whether it is a scorer that was fitted to this study's votes.")
    state: str = Field(description="queued, running, done, failed or cancelled. Results omit it until it is done.")
    error: str
    value_count: int = Field(description="The number of images that have a score.")
    image_count: int


class StudyMetrics(BaseModel):
    items: list[StudyMetric]


class ComputedMetricsRequest(RequestSchema):
    metrics: list[Line] = Field(
        min_length=1, max_length=MAX_METRIC_COUNT, description="psnr, ssim, lpips or the names of scorers."
    )


class ScoreTableRequest(RequestSchema):
    file: str = Field(pattern="^[0-9a-f]{64}$", description="The digest of a table that was sent to POST /files.")
    name: str = Field(pattern=r"^\w[\w .()+@-]{0,59}$", description="Its file name, such as clip_scores.csv.")
    higher_is_better: list[Line] = Field(
        [], max_length=MAX_METRIC_COUNT, description="Columns to read. The table's name selects its only metric."
    )
    lower_is_better: list[Line] = Field([], max_length=MAX_METRIC_COUNT, description="Likewise.")
    allow_partial: bool = Field(False, description="Skip unknown images, and accept images without a score.")


def _build_items(request: ApiRequest, study: Study) -> list[StudyMetric]:
    return [
        StudyMetric(
            name=status.metric.name,
            kind=status.metric.kind,
            description=status.metric.description,
            higher_is_better=status.metric.higher_is_better,
            trained_on_study=status.metric.is_trained_on_study,
            state=status.job.state if status.job else "done",
            error=status.job.error if status.job else "",
            value_count=status.value_count,
            image_count=status.image_count,
        )
        for status in services.list_metrics(request.auth, study)
    ]


@router.get(PATH, response=Page[StudyMetric], summary="List the metrics")
def list_metrics(request: ApiRequest, slug: str, query: Query[PageQuery]) -> dict[str, object]:
    """An EvolGAN study's own scorer is not listed. Its results always include it."""
    return paginate_list(_build_items(request, get_study(request, slug)), query)


@router.post(PATH, response=StudyMetrics, summary="Compute metrics")
def compute_metrics(request: ApiRequest, slug: str, body: ComputedMetricsRequest) -> StudyMetrics:
    """Queues a job for each, and returns all the study's metrics. A repeat resumes a job that has stopped."""
    services.add_computed_metrics(request.auth, study := get_study(request, slug), body.metrics)
    return StudyMetrics(items=_build_items(request, study))


@router.post("/studies/{slug}/score-tables", response=StudyMetrics, summary="Add a table of scores")
def add_score_table(request: ApiRequest, slug: str, body: ScoreTableRequest) -> StudyMetrics:
    """Stores all of the named columns or none, and returns all the study's metrics. It replaces earlier scores."""
    study, directions = get_study(request, slug), (body.higher_is_better, body.lower_is_better)
    try:
        with services.open_staged_table(request.auth, body.file, body.name) as path:
            services.add_score_table(request.auth, study, path, *directions, body.allow_partial)
    except UserError as error:
        if (detail := error.errors[0]).code in DIRECTION_ERROR_CODES:
            raise UserError(f"{detail.message} {DIRECTION_REMEDY}", code=detail.code) from None
        raise
    return StudyMetrics(items=_build_items(request, study))


@router.delete(PATH + "/{path:name}", response={204: None}, summary="Remove a metric")
def remove_metric(request: ApiRequest, slug: str, name: str) -> Status[None]:
    """Deletes its scores and stops its job. This is logged."""
    services.remove_metric(request.auth, get_study(request, slug), name)
    return Status(204, None)
