"""A small HTTP server on loopback, with a per-request cost low enough for load tests."""

import asyncio
import threading
from http import HTTPStatus
from typing import NamedTuple

import httptools
import orjson
import uvloop


class Request(NamedTuple):
    method: str
    path: str
    headers: dict
    body: bytes


class Response(NamedTuple):
    status: int
    body: object
    headers: tuple = ()


class _Connection(asyncio.Protocol):
    def __init__(self, server):
        self._server = server
        self._parser = httptools.HttpRequestParser(self)

    def connection_made(self, transport):
        self._transport = transport
        self._server.connections.add(transport)

    def connection_lost(self, error):
        self._server.connections.discard(self._transport)

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_message_begin(self):
        self._path, self._headers, self._body = b"", {}, []

    def on_url(self, part):
        self._path += part

    def on_header(self, name, value):
        self._headers[name.decode().lower()] = value.decode()

    def on_body(self, part):
        self._body.append(part)

    def on_message_complete(self):
        request = Request(self._parser.get_method().decode(), self._path.decode(), self._headers, b"".join(self._body))
        self._server.last_request = request
        self._server.handle(request, self._send_response)

    def _send_response(self, response):
        body = response.body if isinstance(response.body, bytes) else orjson.dumps(response.body)
        headers = {"Content-Type": "application/json", "Content-Length": len(body), **dict(response.headers)}
        lines = [f"HTTP/1.1 {response.status} {HTTPStatus(response.status).phrase}"]
        lines += [f"{name}: {value}" for name, value in headers.items()]
        if not self._transport.is_closing():
            self._transport.write("\r\n".join([*lines, "", ""]).encode() + body)


class LoopbackServer:
    """Serves on its own thread while used as a context manager. Subclasses implement `handle(request, send)`."""

    def __init__(self, port=0):
        self.port = port
        self.connections = set()
        self.last_request = None
        self.tls = None
        """An `SSLContext`, if set before the server starts."""

    @property
    def url(self):
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def __enter__(self):
        self.loop = uvloop.new_event_loop()
        listening = self.loop.create_server(
            lambda: _Connection(self), "127.0.0.1", self.port, backlog=2048, ssl=self.tls
        )
        self._listener = self.loop.run_until_complete(listening)
        self.port = self._listener.sockets[0].getsockname()[1]
        self._thread = threading.Thread(target=self.loop.run_forever, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_):
        self.loop.call_soon_threadsafe(self._stop_server)
        self._thread.join()
        self.loop.close()

    def _stop_server(self):
        self._listener.close()
        for transport in list(self.connections):
            transport.abort()
        self.loop.call_soon(self.loop.stop)
