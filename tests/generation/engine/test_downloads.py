import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from generation.engine.catalogue import GENERATOR_CARDS, SCORER_CARDS, Download, Licence, ModelCard
from generation.engine.downloads import fetch_weights
from generation.engine.errors import DownloadError


class RangeRequestHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, etag = self.server, f'"{hash(self.server.content)}"'
        is_resumed = self.headers["Range"] and self.headers["If-Range"] == etag
        offset = int(self.headers["Range"][6:-1]) if is_resumed else 0
        server.requested_offsets.append(offset)
        self.send_response(206 if is_resumed else 200)
        for header in {
            "ETag": etag,
            "Content-Length": len(server.content) - offset,
            "Content-Type": server.content_type,
        }.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(server.content[offset : server.disconnect_offset])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(models_directory):
    with ThreadingHTTPServer(("127.0.0.1", 0), RangeRequestHandler) as server:
        server.content, server.disconnect_offset, server.requested_offsets = bytes(range(256)) * 4000, None, []
        server.content_type = "application/octet-stream"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def create_card(server, sha256_prefix=""):
    download = Download(f"http://127.0.0.1:{server.server_port}/weights.pkl", sha256_prefix=sha256_prefix)
    return ModelCard(name="model", title="", licence=Licence("Strict", non_commercial=True), download=download)


def test_fetch_weights_prints_the_licence_downloads_once_and_records_the_digest(server, models_directory, capsys):
    digest = hashlib.sha256(server.content).hexdigest()

    assert (
        fetch_weights(create_card(server))
        == fetch_weights(create_card(server, digest[:8]))
        == (models_directory / "weights.pkl", digest)
    )

    assert server.requested_offsets == [0]
    assert capsys.readouterr().err.splitlines()[0].endswith("Strict: for NON-COMMERCIAL use only.")
    assert (models_directory / "weights.pkl.sha256").read_text() == f"{digest}  weights.pkl\n"


@pytest.mark.parametrize("has_changed", [False, True])
def test_an_interrupted_download_resumes_unless_the_file_has_changed(server, models_directory, has_changed):
    server.disconnect_offset = 600_000
    with pytest.raises(DownloadError, match="Retry to resume the download") as raised:
        fetch_weights(create_card(server))
    assert raised.value.retryable
    assert not (models_directory / "weights.pkl").exists()
    server.disconnect_offset, server.content = None, server.content[:: -1 if has_changed else 1]

    path, _ = fetch_weights(create_card(server))

    assert server.requested_offsets == [0, 0 if has_changed else 600_000]
    assert path.read_bytes() == server.content


def test_a_file_with_the_wrong_hash_is_not_kept_or_used(server, models_directory):
    with pytest.raises(DownloadError, match="is not the published file"):
        fetch_weights(create_card(server, "0000"))
    assert not list(models_directory.glob("weights.pkl*[lt]"))

    (models_directory / "weights.pkl").write_bytes(b"a manual copy")
    with pytest.raises(DownloadError, match="is not the published file"):
        fetch_weights(create_card(server, "0000"))


def test_fetch_weights_rejects_an_html_response(server):
    server.content_type = "text/html"

    with pytest.raises(DownloadError, match="sent a web page"):
        fetch_weights(create_card(server))


def test_every_card_has_a_unique_name_and_file_and_an_https_url():
    downloads = [card.download for card in [*GENERATOR_CARDS, *SCORER_CARDS] if card.download]

    assert len({card.name for card in [*GENERATOR_CARDS, *SCORER_CARDS]}) == len(GENERATOR_CARDS) + len(SCORER_CARDS)
    assert len({download.filename for download in downloads}) == len(downloads)
    assert all(download.url.startswith("https://") for download in downloads)
