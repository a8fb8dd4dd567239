"""The client's requests and resources against the server's schema."""

import pytest

from api.routes import metrics as metric_routes
from api.routes import next_round, scorers
from api.routes import prolific as prolific_routes
from evolgan_client import Metric, NotFoundError, Scorer, Study, prolific
from evolgan_client.scorers import NextRound


@pytest.mark.parametrize(
    ("resource", "schema"),
    [
        (prolific.ProlificStatus, prolific_routes.ProlificReport),
        (prolific.ProlificQuote, prolific_routes.ProlificQuote),
        (prolific.ProlificMismatch, prolific_routes.ProlificMismatch),
        (prolific.ProlificApproval, prolific_routes.ProlificApproval),
        (Metric, metric_routes.StudyMetric),
        (Scorer, scorers.ScorerStatus),
        (NextRound, next_round.NextRound),
    ],
)
def test_a_resource_has_the_field_types_of_the_servers_schema(resource, schema):
    for name, field in resource.model_fields.items():
        assert field.annotation == schema.model_fields[name].annotation, name


CALLS = [
    lambda study: study.prolific.get_status(),
    lambda study: study.prolific.save_draft(places=3, devices=("desktop",)),
    lambda study: study.prolific.discard_draft(),
    lambda study: study.prolific.get_quote(),
    lambda study: study.prolific.publish_draft(confirmed_cost_cents=1),
    lambda study: study.prolific.raise_places(4, confirmed_cost_cents=1),
    lambda study: study.prolific.approve_submissions(),
    lambda study: study.prolific.sync_study(),
    lambda study: study.prolific.resume_recruitment(),
    lambda study: study.prolific.reconnect_study(),
    lambda study: study.prolific.disconnect_study(),
    lambda study: list(study.prolific.list_mismatches()),
    lambda study: study.prolific.get_bulk_list(50),
    lambda study: study.metrics.compute_metrics("psnr"),
    lambda study: study.start_next_round(seeds=4),
    lambda study: study.publish_leaderboard(),
    lambda study: study.unpublish_leaderboard(),
    lambda study: study.measure_diversity(),
    lambda study: list(study.list_jobs("failed")),
]


def test_each_request_passes_the_servers_routing_and_validation(client):
    """A route looks its study up only after the method, the query and the body have been accepted."""
    for call in CALLS:
        with pytest.raises(NotFoundError, match="no study 'absent'"):
            call(Study(client._transport, "absent"))
