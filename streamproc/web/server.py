"""Serves the API with uvicorn."""

import ipaddress
import resource
import socket
import threading
from contextlib import suppress

import uvicorn
from starlette.types import ASGIApp

from streamproc.common.errors import StreamprocError
from streamproc.settings import InvalidSettingError, Settings
from streamproc.settings.section import HostAndPort
from streamproc.web.app import create_app

_BACKLOG = 4096
_STOP_TIMEOUT_S = 10
# Longer than a load balancer's usual 60 s idle timeout, so that it never reuses a connection that we are closing.
_KEEP_ALIVE_S = 75


class ApiServer:
    """Listens from construction on; connections wait until `run` or `start`."""

    def __init__(self, settings: Settings, app: ASGIApp | None = None) -> None:
        self._socket = _create_listener(settings.ingest.http, loopback_only=not settings.ingest.tokens)
        self.address = HostAndPort(*self._socket.getsockname()[:2])
        self.url = f"http://{self.address}"
        config = uvicorn.Config(
            app or create_app(settings),
            loop="uvloop",
            http="httptools",
            ws="none",
            interface="asgi3",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_S,
            timeout_graceful_shutdown=_STOP_TIMEOUT_S,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self.run, name="api", daemon=True)

    @property
    def is_ready(self) -> bool:
        return self._server.started and not self._server.should_exit

    def run(self) -> None:
        """Serve until stopped or, on the main thread, until SIGTERM or SIGINT. In-flight requests complete."""
        self._server.run([self._socket])

    def start(self) -> None:
        """Serve on a background thread."""
        self._thread.start()

    def stop(self) -> None:
        self._server.should_exit = True
        if self._thread.is_alive():
            self._thread.join(2 * _STOP_TIMEOUT_S)


def _create_listener(address: HostAndPort, loopback_only: bool) -> socket.socket:
    with suppress(ValueError, OSError):  # the default limit of 1,024 file descriptors is too low
        soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft_limit, min(hard_limit, 65_536)), hard_limit))
    try:
        family, *_, socket_address = min(socket.getaddrinfo(*address, type=socket.SOCK_STREAM))  # prefers IPv4
        if loopback_only and not ipaddress.ip_address(socket_address[0]).is_loopback:
            raise InvalidSettingError(
                f"STREAMPROC_HTTP: {address} is not a loopback address, so STREAMPROC_TOKENS must be set"
            )
        return socket.create_server(socket_address, family=family, backlog=_BACKLOG)
    except OSError as error:
        raise StreamprocError(f"STREAMPROC_HTTP: cannot listen on {address}: {error.strerror}") from None
