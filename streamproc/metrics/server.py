"""Serves `/metrics`, and the probes `/healthz` and `/readyz`."""

import logging
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import MetricsHandler, disable_created_metrics

from streamproc.common.errors import StreamprocError

log = logging.getLogger(__name__)


def serve_metrics(host: str, port: int, alive: Callable[[], bool], ready: Callable[[], bool]) -> ThreadingHTTPServer:
    """Listen on a background thread, and log the address."""
    probes = {"/healthz": alive, "/readyz": ready}

    class Handler(MetricsHandler):
        timeout = 10

        def do_GET(self) -> None:  # noqa: N802
            path = self.path.partition("?")[0]
            if path == "/metrics":
                return super().do_GET()
            status = HTTPStatus.NOT_FOUND
            if path in probes:
                status = HTTPStatus.OK if probes[path]() else HTTPStatus.SERVICE_UNAVAILABLE
            self.send_response(status)
            self.end_headers()
            self.wfile.write(f"{status.phrase}\n".encode())
            return None

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

        def handle_error(self, *_: Any) -> None:
            log.debug("a metrics request failed", exc_info=True)

    disable_created_metrics()  # type: ignore[no-untyped-call]
    try:
        server = Server((host, port), Handler)
    except OSError as error:
        raise StreamprocError(f"STREAMPROC_METRICS: cannot listen on {host}:{port}: {error.strerror}") from None
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
    log.info("listening", extra={"address": f"{host}:{server.server_port}"})
    return server
