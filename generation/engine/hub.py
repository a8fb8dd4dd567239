"""Load files from Hugging Face: from its cache with no request, or else with a bounded connect timeout."""

from collections.abc import Callable
from typing import Any

from huggingface_hub import constants, set_client_factory
from huggingface_hub.utils._http import default_client_factory

from generation.engine.errors import DownloadError

CONNECT_TIMEOUT_SECONDS = 15


def load_from_hub[T](repository: str, load: Callable[..., T]) -> T:
    """Call `load`, which takes the hub's `local_files_only` option. Only a cache miss allows a download."""
    # Telemetry makes a request of its own, even with local_files_only.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    try:
        return load(local_files_only=True)
    except OSError:
        set_client_factory(_create_client)
    try:
        return load(local_files_only=False)
    except OSError as error:
        raise DownloadError(f"{repository} could not be downloaded from huggingface.co: {error}") from error


def _create_client() -> Any:
    client = default_client_factory()
    client.event_hooks["request"].append(_limit_connect_timeout)
    return client


def _limit_connect_timeout(request: Any) -> None:
    # The hub passes None or HF_HUB_ETAG_TIMEOUT, and a very large value overflows the socket's timeout.
    timeouts = request.extensions["timeout"]
    connect_timeout = min(timeouts["connect"] or CONNECT_TIMEOUT_SECONDS, CONNECT_TIMEOUT_SECONDS)
    request.extensions["timeout"] = timeouts | {"connect": connect_timeout}
