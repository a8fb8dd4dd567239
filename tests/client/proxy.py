"""A loopback proxy in front of the test server, which records requests and injects faults."""

import http.client
import io
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

CUT_REQUEST, DROP_RESPONSE, CUT_RESPONSE = "cut_request", "drop_response", "cut_response"


class Reply(NamedTuple):
    status_code: int
    body: bytes = b""
    headers: dict[str, str] = {}


class FaultProxy(ThreadingHTTPServer):
    def __init__(self, target_url, added_headers=None):
        super().__init__(("127.0.0.1", 0), ProxyHandler)
        self.url, self.target = f"http://127.0.0.1:{self.server_port}", target_url.removeprefix("http://")
        self.added_headers = added_headers or {}
        # By route, such as "POST files". Each request consumes the first fault, where None means no fault.
        self.faults = defaultdict(list)
        self.request_bodies = defaultdict(list)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def pop_uploaded_digests(self):
        """Return the digests of each batch that was sent since the last call."""
        batches = []
        for stream in map(io.BytesIO, self.request_bodies.pop("POST files", [])):
            batches.append([])
            while header := stream.readline().split():
                batches[-1].append(header[0].decode())
                stream.read(int(header[1]))
        return batches


class ProxyHandler(BaseHTTPRequestHandler):
    def forward_request(self):
        route = f"{self.command} {self.path.removeprefix('/api/v1/').partition('?')[0]}"
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.request_bodies[route].append(body)
        fault = faults.pop(0) if (faults := self.server.faults[route]) else None
        if isinstance(fault, Reply):
            self.send_reply(fault)
            return
        for name, value in self.server.added_headers.items():
            self.headers[name] = value
        connection = http.client.HTTPConnection(self.server.target)
        # A cut request keeps the Content-Length of the whole body.
        connection.request(
            self.command, self.path, body[: len(body) // 2] if fault == CUT_REQUEST else body, self.headers
        )
        if fault != CUT_REQUEST:
            response = connection.getresponse()
            headers = {"Location": response.headers["Location"]} if "Location" in response.headers else {}
            reply = Reply(response.status, response.read(), headers)
            if fault != DROP_RESPONSE:
                self.send_reply(reply, is_cut=fault == CUT_RESPONSE)
        connection.close()

    do_GET = do_POST = do_PUT = do_DELETE = forward_request

    def send_reply(self, reply, is_cut=False):
        self.send_response(reply.status_code)
        for name, value in (reply.headers | {"Content-Length": len(reply.body)}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply.body[: len(reply.body) // 2] if is_cut else reply.body)

    def log_message(self, *_):
        pass
