import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from generation.engine.backbones import load_pretrained
from generation.engine.hub import CONNECT_TIMEOUT_SECONDS
from generation.engine.training.critic import BACKBONE
from tests.support.processes import build_environment

# The hub reads its settings on import, so each test runs in a new process.
DOWNLOAD_SCRIPT = """
from functools import partial
from pathlib import Path
from huggingface_hub import hf_hub_download
from generation.engine.hub import load_from_hub

path = load_from_hub("lab/model", partial(hf_hub_download, "lab/model", "model.safetensors"))
print(Path(path).read_text())
"""
TIMEOUT_SCRIPT = """
from huggingface_hub import constants, get_session

timeouts = get_session().head(constants.ENDPOINT, timeout=None).request.extensions["timeout"]
print(timeouts["connect"], timeouts["read"])
"""


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.methods.append(self.command)
        self.send_response(self.server.status)
        for header in {"X-Repo-Commit": "a" * 40, "ETag": '"b"', "Content-Length": 7}.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(b"weights")

    def log_message(self, *_):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.methods, server.status = [], 200
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def run_script(script, hub, **variables):
    variables |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HUB_OFFLINE": "0"}
    command = [sys.executable, "-c", script]
    return subprocess.run(command, env=build_environment(**variables), capture_output=True, text=True, timeout=120)


def test_load_from_hub_bounds_the_connect_timeout_and_then_uses_the_cache(hub, tmp_path):
    variables = {"HF_HUB_CACHE": tmp_path, "HF_HUB_ETAG_TIMEOUT": 1_500_000_000}

    first_output = run_script(DOWNLOAD_SCRIPT + TIMEOUT_SCRIPT, hub, **variables).stdout
    hub.methods.clear()
    second_output = run_script(DOWNLOAD_SCRIPT, hub, **variables).stdout

    assert first_output == f"weights\n{CONNECT_TIMEOUT_SECONDS} None\n"
    assert (second_output, hub.methods) == ("weights\n", [])


def test_load_from_hub_names_the_repository_that_failed(hub, tmp_path):
    hub.status = 404

    result = run_script(DOWNLOAD_SCRIPT, hub, HF_HUB_CACHE=tmp_path)

    assert "DownloadError: lab/model could not be downloaded from huggingface.co" in result.stderr


def test_a_cached_backbone_loads_without_a_request(hub):
    load_pretrained(BACKBONE)

    result = run_script(f"from generation.engine.backbones import Backbone; Backbone({BACKBONE!r})", hub)

    assert (result.returncode, hub.methods) == (0, [])
