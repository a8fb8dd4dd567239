"""Recruit a study's raters on Prolific. Amounts are in cents of the workspace's currency."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal

import pydantic

from evolgan_client.resources import Resource
from evolgan_client.transport import Transport


class ProlificStatus(Resource):
    id: str
    status: str
    is_connected: bool
    pending_action: str
    warning: str
    synced_at: datetime | None
    places: int
    minutes: int
    currency: str
    reward_cents: int
    total_cost_cents: int
    submission_counts: dict[str, int]
    approvable_count: int
    mismatch_count: int


OptionalStatus = pydantic.RootModel[ProlificStatus | None]


class ProlificQuote(Resource):
    places: int
    cost_cents: int
    balance_cents: int
    currency: str


class ProlificMismatch(Resource):
    kind: str
    message: str
    pseudonym: str
    submission_id: str
    status: str
    started_at: datetime | None


class ProlificApproval(Resource):
    submission_count: int


class Prolific:
    """`Study.prolific`. A call that spends money is never retried: after an error, check `get_status`."""

    def __init__(self, transport: Transport, path: str) -> None:
        self._transport, self._path = transport, path

    def _post_action(self, action: str, **options: Any) -> ProlificStatus:
        return self._transport.request_resource(ProlificStatus, "POST", f"{self._path}/{action}", **options)

    def get_status(self) -> ProlificStatus | None:
        """Return the state as the server last read it, or None if the study has no draft."""
        return self._transport.request_resource(OptionalStatus, "GET", self._path).root

    def save_draft(
        self,
        *,
        name: str | None = None,
        description: str | None = None,
        places: int | None = None,
        minutes: int | None = None,
        reward_cents: int | None = None,
        devices: Sequence[Literal["desktop", "tablet", "mobile"]] | None = None,
        project: str | None = None,
    ) -> ProlificStatus:
        """Create or update the draft, which costs nothing. An omitted argument keeps its value, or gets the default."""
        body = {"name": name, "description": description, "places": places, "minutes": minutes}
        options = {"reward_cents": reward_cents, "devices": devices, "project": project}
        return self._transport.request_resource(ProlificStatus, "PUT", self._path, json=body | options)

    def discard_draft(self) -> None:
        self._transport.send_request("DELETE", self._path, is_idempotent=False)

    def get_quote(self, places: int | None = None) -> ProlificQuote:
        """Return the cost of publishing, or of raising the total of places to `places`."""
        return self._transport.request_resource(ProlificQuote, "POST", f"{self._path}/quote", json={"places": places})

    def publish_draft(self, *, confirmed_cost_cents: int) -> ProlificStatus:
        """Spend money. Nothing is spent unless `confirmed_cost_cents` is the exact cost."""
        return self._post_action("publish", json={"confirmed_cost_cents": confirmed_cost_cents}, is_idempotent=False)

    def raise_places(self, places: int, *, confirmed_cost_cents: int) -> ProlificStatus:
        """Spend money. `places` is the new total, and `confirmed_cost_cents` the cost of the added ones."""
        body = {"places": places, "confirmed_cost_cents": confirmed_cost_cents}
        return self._post_action("places", json=body, is_idempotent=False)

    def approve_submissions(self) -> int:
        """Pay every rater who has completed the study and awaits review, and return their count."""
        path = f"{self._path}/approve"
        return self._transport.request_resource(ProlificApproval, "POST", path, is_idempotent=False).submission_count

    def sync_study(self) -> ProlificStatus:
        return self._post_action("sync")

    def resume_recruitment(self) -> ProlificStatus:
        return self._post_action("resume", is_idempotent=False)

    def reconnect_study(self) -> ProlificStatus:
        return self._post_action("reconnect")

    def disconnect_study(self) -> ProlificStatus:
        return self._post_action("disconnect")

    def list_mismatches(self) -> Iterator[ProlificMismatch]:
        return self._transport.iterate_items(ProlificMismatch, f"{self._path}/mismatches")

    def get_bulk_list(self, bonus_cents: int | None = None) -> str:
        """Return the completed raters in the format of Prolific's bulk approval, or of its bulk bonus."""
        params = {"bonus_cents": bonus_cents}
        return self._transport.send_request("GET", f"{self._path}/list.txt", params=params).decode()
