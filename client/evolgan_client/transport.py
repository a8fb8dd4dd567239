"""HTTP requests to the API: authentication, errors, retries, paging and downloads."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from typing import IO, Any
from urllib.parse import quote

import httpx2
import pydantic
import tenacity

from evolgan_client.errors import (
    ERROR_CLASSES_BY_STATUS,
    ApiError,
    AuthenticationError,
    ErrorDetail,
    InputError,
    TransportError,
)
from evolgan_client.progress import create_progress_bar
from evolgan_client.resources import ErrorResponse, Page, Resource

logger = logging.getLogger("evolgan_client")

CONNECT_TIMEOUT = 10
INITIAL_RETRY_DELAY, MAX_RETRY_DELAY = 0.5, 60
RETRYABLE_STATUS_CODES = {429, 502, 503, 504}
LOOPBACK_HOSTS = {"localhost", "127.0.0.1", "::1"}

type QueryParameters = Mapping[str, str | int | None]


def build_path(*segments: str | int) -> str:
    """Quote each segment, so that a name cannot select another route."""
    for segment in segments:
        if segment in ("", ".", ".."):
            raise InputError(f"{segment!r} is not a valid name.")
    return "/".join(quote(str(segment), safe="") for segment in segments)


def is_transient(error: BaseException) -> bool:
    if isinstance(error, ApiError):
        # Prolific's failures have the status 502, and a repeat would hide that the outcome is unknown.
        is_final = isinstance(error, AuthenticationError) or error.code.startswith("prolific_")
        return error.status_code in RETRYABLE_STATUS_CODES and not is_final
    return isinstance(error, TransportError) and error.code == "connection_failed"


class Transport:
    def __init__(self, url: str, token: str, timeout: float, max_retries: int, show_progress: bool) -> None:
        self.url, self.max_retries, self.show_progress = _validate_url(url), max_retries, show_progress
        # The HTTP library would quote an invalid header value in its exception.
        if not re.fullmatch(r"[!-~]+", token := token.strip()):
            message = "The token must be one word of ASCII characters. Pass token, or set EVOLGAN_TOKEN."
            raise InputError(message, code="invalid_token", path=("token",))
        self._session = httpx2.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"Authorization": f"Bearer {token}", "User-Agent": f"evolgan-client/{version('evolgan-client')}"},
            timeout=httpx2.Timeout(timeout, connect=min(timeout, CONNECT_TIMEOUT)),
            # The token and the images go only to `url`.
            follow_redirects=False,
        )

    def close(self) -> None:
        self._session.close()

    def send_request(self, method: str, path: str, *, is_idempotent: bool = True, **options: Any) -> bytes:
        """Return the body of the response. `options` are `params`, `json`, `content` and `headers`."""

        def read_body() -> bytes:
            with self._open_response(method, path, **options) as response:
                return response.read()

        return self._call_with_retries(read_body) if is_idempotent else read_body()

    def request_resource[Model: pydantic.BaseModel](
        self, model: type[Model], method: str, path: str, **options: Any
    ) -> Model:
        body = self.send_request(method, path, **options)
        try:
            return model.model_validate_json(body)
        except pydantic.ValidationError as error:
            message = f"{method} {path} did not return a {model.__name__}. Check that {self.url} is an EvolGAN server."
            raise TransportError(message, code="invalid_response") from error

    def iterate_items[Model: Resource](
        self, model: type[Model], path: str, params: QueryParameters | None = None
    ) -> Iterator[Model]:
        """Request each page when the previous one is exhausted."""
        page_model: type[Page[Model]] = Page[model]  # type: ignore[valid-type]
        cursor: int | None = 0
        while cursor is not None:
            page = self.request_resource(page_model, "GET", path, params={**(params or {}), "cursor": cursor})
            yield from page.items
            cursor = page.next_cursor

    def download_file(self, path: str, file: IO[bytes], params: QueryParameters | None = None) -> None:
        """Replace the content of `file` with the response, and rewind it."""

        def write_body() -> None:
            file.seek(0)
            file.truncate()
            with self._open_response("GET", path, params=params) as response:
                byte_count = int(response.headers.get("Content-Length", 0)) or None
                with create_progress_bar(self.show_progress, "Downloading", byte_count, "B") as progress_bar:
                    for chunk in response.iter_bytes():
                        progress_bar.update(file.write(chunk))

        self._call_with_retries(write_body)
        file.seek(0)

    def _call_with_retries[Result](self, function: Callable[[], Result]) -> Result:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_transient),
            stop=tenacity.stop_after_attempt(self.max_retries + 1),
            wait=_compute_retry_delay,
            before_sleep=tenacity.before_sleep_log(logger, logging.INFO),
            reraise=True,
        )(function)

    @contextmanager
    def _open_response(
        self, method: str, path: str, params: QueryParameters | None = None, **options: Any
    ) -> Iterator[httpx2.Response]:
        query = {name: value for name, value in (params or {}).items() if value is not None}
        try:
            with self._session.stream(method, path, params=query, **options) as response:
                if not response.is_success:
                    raise _build_api_error(response)
                yield response
        except httpx2.RequestError as error:
            message = f"{method} {self.url}/api/v1/{path} failed with {type(error).__name__}: {error}"
            raise TransportError(message, code="connection_failed") from error


def _validate_url(url: str) -> str:
    """Return the site's root. The message does not quote `url`, which may be a misplaced token or have a password."""
    with suppress(httpx2.InvalidURL):
        parts = httpx2.URL(url.strip())
        if parts.scheme in ("http", "https") and parts.host and not (parts.userinfo or parts.query or parts.fragment):
            if parts.scheme == "http" and parts.host not in LOOPBACK_HOSTS:
                warnings.warn(f"The token is sent to {parts.host} unencrypted. Use an https:// URL.", stacklevel=4)
            return str(parts).rstrip("/").removesuffix("/api/v1")
    message = "The URL must have the form https://study.example.org. Pass url, or set EVOLGAN_URL."
    raise InputError(message, code="invalid_url", path=("url",))


def _compute_retry_delay(state: tenacity.RetryCallState) -> float:
    backoff = tenacity.wait_exponential(INITIAL_RETRY_DELAY) + tenacity.wait_random(0, INITIAL_RETRY_DELAY)
    error = state.outcome and state.outcome.exception()
    return min(max(backoff(state), error.retry_after if isinstance(error, ApiError) else 0), MAX_RETRY_DELAY)


def _build_api_error(response: httpx2.Response) -> ApiError:
    errors = []
    # A proxy's error page is not JSON.
    with suppress(pydantic.ValidationError):
        errors = ErrorResponse.model_validate_json(response.read()).errors
    message = f"{response.request.method} {response.url} returned {response.status_code} {response.reason_phrase}."
    if response.has_redirect_location:
        message += f" Redirects are not followed. If you trust {response.headers['Location']}, use its site's URL."
    fallback = ErrorDetail("redirect" if response.has_redirect_location else "http_error", (), message)
    error_class = ERROR_CLASSES_BY_STATUS.get(response.status_code, ApiError)
    # The server throttles only invalid tokens.
    if errors and errors[0].code == "throttled":
        error_class = AuthenticationError
    error = error_class.from_errors(errors or [fallback])
    error.status_code = response.status_code
    with suppress(ValueError):
        error.retry_after = int(response.headers.get("Retry-After", ""))
    return error
