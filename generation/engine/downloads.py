"""Download a catalogue model's weights once, resuming after an interruption. This module does not import torch."""

import http.client
import sys
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from filelock import FileLock
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from evolgan_core.files.atomic import sync_to_disk, write_atomically
from evolgan_core.files.hashing import compute_sha256
from evolgan_core.paths import get_models_directory
from generation.engine.catalogue import Download, ModelCard
from generation.engine.errors import DownloadError

TIMEOUT_SECONDS = 60
CHUNK_SIZE = 2**18


def format_download_notice(card: ModelCard) -> str:
    """Return the source, size and licence of a pending download, or "" if `card` needs none."""
    if card.download is None or (get_models_directory() / card.download.filename).exists():
        return ""
    size = f" (about {card.download.megabytes} MB)" if card.download.megabytes else ""
    terms = ": for NON-COMMERCIAL use only" if card.licence.non_commercial else ""
    return f"{card.name} will download from {card.download.url}{size}. Its licence is {card.licence.name}{terms}."


def fetch_weights(card: ModelCard) -> tuple[Path, str]:
    """Return the weights file's path and SHA-256. A file that is already in the models directory is not downloaded."""
    assert card.download is not None
    path = get_models_directory() / card.download.filename
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        # Several workers may request the file concurrently.
        with FileLock(f"{path}.lock"):
            if notice := format_download_notice(card):
                print(notice, file=sys.stderr, flush=True)
                _download_file(card.download, path)
    return path, _verify_digest(card.download, path, "Delete it to download it again.")


def _download_file(download: Download, path: Path) -> None:
    # The partial file must outlive a failure to be resumed, so it is not written with write_atomically.
    partial_path, validator_path = Path(f"{path}.part"), Path(f"{path}.version")
    try:
        _download_remaining_bytes(download.url, partial_path, validator_path)
    except (OSError, http.client.HTTPException) as error:
        raise DownloadError(
            f"{download.url} could not be downloaded ({error}). Retry to resume the download, "
            f"or download the file manually and save it as {path}."
        ) from error
    validator_path.unlink()
    try:
        digest = _verify_digest(download, partial_path, "It was deleted. Retry the download.")
    except DownloadError:
        partial_path.unlink()
        raise
    with write_atomically(Path(f"{path}.sha256"), mode=0o666) as file:
        file.write(f"{digest}  {path.name}\n".encode())
    partial_path.replace(path)


def _download_remaining_bytes(url: str, partial_path: Path, validator_path: Path) -> None:
    """`validator_path` stores the ETag or Last-Modified header of the response that `partial_path` came from."""
    headers = {"User-Agent": "evolgan-study"}
    if partial_path.exists() and validator_path.exists() and (validator := validator_path.read_text()):
        # If the validator no longer matches, the server sends the whole file instead of the range.
        headers |= {"Range": f"bytes={partial_path.stat().st_size}-", "If-Range": validator}
    try:
        response = urlopen(Request(url, headers=headers), timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        if error.code != http.client.REQUESTED_RANGE_NOT_SATISFIABLE or "Range" not in headers:
            raise
        validator_path.unlink()
        return _download_remaining_bytes(url, partial_path, validator_path)

    columns = ("{task.description}", BarColumn(), DownloadColumn(), TimeRemainingColumn())
    with response, Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as progress:
        if response.headers.get_content_type() == "text/html":
            raise OSError("the server sent a web page instead of the file")
        with partial_path.open("ab" if response.status == http.client.PARTIAL_CONTENT else "wb") as file:
            validator_path.write_text(response.headers["ETag"] or response.headers["Last-Modified"] or "")
            total_size = None if response.length is None else file.tell() + response.length
            task = progress.add_task(partial_path.stem, total=total_size, completed=file.tell())
            while chunk := response.read(CHUNK_SIZE):
                progress.advance(task, file.write(chunk))
            if total_size not in (None, file.tell()):
                raise OSError(f"the connection closed after {file.tell():,} of {total_size:,} bytes")
            # Otherwise a power failure after the rename could leave a truncated file under the final name.
            file.flush()
            sync_to_disk(file.fileno())


def _verify_digest(download: Download, path: Path, advice: str) -> str:
    """Return the SHA-256 of `path`. If it lacks the published prefix, raise an error that ends with `advice`."""
    digest = compute_sha256(path)
    if not digest.startswith(download.sha256_prefix):
        raise DownloadError(
            f"{path} is not the published file: its SHA-256 starts with {digest[:8]}, not {download.sha256_prefix}. "
            f"{advice}"
        )
    return digest
