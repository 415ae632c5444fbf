"""`streamproc worker [ROLE | MODULE:AGENT]...`"""

import argparse
import gc
import logging
import signal

from streamproc.common.errors import StreamprocError
from streamproc.pipeline.roles import ROLES

EXIT_FAILED = 70

log = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "roles", nargs="*", metavar="ROLE", help=f"any of {', '.join(ROLES)} (all by default), or your own MODULE:AGENT"
    )


def run(arguments: argparse.Namespace) -> int:
    if unknown := [name for name in arguments.roles if name not in ROLES and ":" not in name]:
        raise StreamprocError(f"no role is named {unknown[0]!r}; choose from {', '.join(ROLES)}, or pass MODULE:AGENT")

    from streamproc.cli.metrics_port import open_metrics_port
    from streamproc.logs import configure_logs
    from streamproc.pipeline.worker import Worker
    from streamproc.settings import load_settings

    settings = load_settings()
    settings.policy.load_policies()  # a bad policy stops start-up even while Kafka is away
    configure_logs()
    worker = Worker(settings, dict.fromkeys(arguments.roles or ROLES))
    for stop_signal in (signal.SIGTERM, signal.SIGINT):
        signal.signal(stop_signal, lambda *_: worker.stop())
    open_metrics_port(settings.worker, alive=lambda: worker.is_alive, ready=lambda: worker.is_ready)
    gc.freeze()  # all that is loaded by now stays, so no collection needs to look at it
    worker.start()
    try:
        worker.wait()
    except (StreamprocError, OSError):
        raise
    except Exception:  # logged already, without its message, which could quote a trace
        return EXIT_FAILED
    log.info("stopped")
    return 0
