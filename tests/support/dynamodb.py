"""A DynamoDB server on loopback: dynalite, or moto if Node is missing."""

import contextlib
import subprocess
import sys

from tests.support.processes import Process, reserve_port
from tests.support.services import find_program, install_cached

DYNALITE_VERSION = "4.0.0"


def can_run_dynalite():
    return bool(find_program("node") and find_program("npm"))


def build_dynalite_command(*arguments):
    modules = install_cached(f"dynalite-{DYNALITE_VERSION}", _install_dynalite) / "node_modules"
    return ["node", modules / "dynalite" / "cli.js", *arguments]


def serve_dynalite(directory):
    """A context manager that yields the endpoint URL. dynalite has no transactions and no UpdateTimeToLive."""
    no_delays = ["--createTableMs", 0, "--deleteTableMs", 0, "--updateTableMs", 0]
    return _run_server(build_dynalite_command(*no_delays), directory / "dynalite.log")


def serve_moto(directory):
    """A context manager that yields the endpoint URL."""
    return _run_server([sys.executable, "-m", "moto.server"], directory / "moto.log")


def _install_dynalite(directory):
    options = ["--silent", "--no-audit", "--no-fund", "--no-package-lock", "--prefix", directory]
    subprocess.run(["npm", "install", *options, f"dynalite@{DYNALITE_VERSION}"], check=True)


@contextlib.contextmanager
def _run_server(command, log_path):
    port = reserve_port()
    with Process([*command, "--host", "127.0.0.1", "--port", port], log_path) as server:
        server.wait_for_port(port)
        yield f"http://127.0.0.1:{port}"
