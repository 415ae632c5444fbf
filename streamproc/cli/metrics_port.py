"""The metrics and health endpoint of `worker` and `api`."""

import logging
from collections.abc import Callable
from http.server import ThreadingHTTPServer

from streamproc.common.errors import StreamprocError
from streamproc.metrics.server import serve_metrics
from streamproc.settings.worker import WorkerSettings

log = logging.getLogger(__name__)


def open_metrics_port(
    settings: WorkerSettings, alive: Callable[[], bool], ready: Callable[[], bool]
) -> ThreadingHTTPServer:
    """Fall back to an ephemeral port if the default is in use. An explicitly configured port must be free."""
    host, port = settings.metrics
    try:
        return serve_metrics(host, port, alive, ready)
    except StreamprocError:
        if "metrics" in settings.model_fields_set:
            raise
    log.warning("the default metrics port is taken, so a free one is used; STREAMPROC_METRICS chooses one")
    return serve_metrics(host, 0, alive, ready)
