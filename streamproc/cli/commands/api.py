"""`streamproc api`"""

import argparse
import gc
import logging
import signal

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It listens on STREAMPROC_HTTP (127.0.0.1:8080). A non-loopback address requires STREAMPROC_TOKENS."


def run(arguments: argparse.Namespace) -> int:
    from streamproc.cli.metrics_port import open_metrics_port
    from streamproc.logs import configure_logs
    from streamproc.settings import load_settings
    from streamproc.web.server import ApiServer

    settings = load_settings()
    configure_logs()
    server = ApiServer(settings)
    open_metrics_port(settings.worker, alive=lambda: True, ready=lambda: server.is_ready)
    for stop_signal in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises the signal again once it has stopped
        signal.signal(stop_signal, lambda *_: server.stop())
    # Thousands of waiting requests would otherwise be traversed repeatedly by the garbage collector.
    gc.freeze()
    log.info("serving", extra={"url": server.url})
    server.run()
    log.info("stopped")
    return 0
