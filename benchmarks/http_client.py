"""A minimal HTTP/1.1 client for loopback. aiohttp would take a third of two cores from the site under load."""

import asyncio
from dataclasses import dataclass

TIMEOUT_SECONDS = 30
# Shared by all connections, which the event loop reads one at a time.
_receive_buffer = memoryview(bytearray(2**18))


@dataclass
class Response:
    status_code: int
    # By lowercase name.
    headers: dict[str, str]
    # Empty for an image, whose bytes are only counted.
    body: bytes


class HttpConnection(asyncio.BufferedProtocol):
    """One keep-alive connection, with one request at a time. A response must have a Content-Length."""

    def __init__(self) -> None:
        self._future: asyncio.Future[Response] | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        assert isinstance(transport, asyncio.Transport)
        self.transport = transport

    def connection_lost(self, error: Exception | None) -> None:
        if self._future and not self._future.done():
            self._future.set_exception(error or ConnectionError("The server closed the connection."))

    async def send_request(self, method: str, path: str, body: bytes = b"") -> Response:
        if self.transport.is_closing():
            raise ConnectionError("The server closed the connection.")
        self._future, self._response, self._head = asyncio.get_running_loop().create_future(), None, b""
        content_type = "Content-Type: application/json\r\n" if body else ""
        head = f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{content_type}Content-Length: {len(body)}\r\n\r\n"
        self.transport.write(head.encode() + body)
        async with asyncio.timeout(TIMEOUT_SECONDS):
            return await self._future

    def get_buffer(self, sizehint: int) -> memoryview:
        return _receive_buffer

    def buffer_updated(self, nbytes: int) -> None:
        data = _receive_buffer[:nbytes]
        if self._response is None:
            head, separator, _ = (self._head + data[:4096]).partition(b"\r\n\r\n")
            if not separator:
                self._head += data
                return
            data = data[len(head) + len(separator) - len(self._head) :]
            status_line, *lines = head.decode().split("\r\n")
            headers = {name.lower(): value for name, _, value in (line.partition(": ") for line in lines)}
            self._response = Response(int(status_line.split()[1]), headers, b"")
            self._remaining_byte_count = int(headers["content-length"])
        if not self._response.headers["content-type"].startswith("image/"):
            self._response.body += data
        self._remaining_byte_count -= len(data)
        if not self._remaining_byte_count and self._future and not self._future.done():
            self._future.set_result(self._response)


async def open_connection(port: int) -> HttpConnection:
    return (await asyncio.get_running_loop().create_connection(HttpConnection, "127.0.0.1", port))[1]
