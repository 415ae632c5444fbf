"""Runs a function gate in a child process, which can be killed. A thread cannot, and `re` holds the GIL."""

import os
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from pkgutil import resolve_name
from typing import Any

import orjson

from streamproc.common.errors import StreamprocError

TIMEOUT_S = 10

_IMPORT_TIMEOUT_S = 120
_CHILD_PROGRAM = f"from {__name__} import serve_calls; serve_calls()"


def call_function(function: Callable[[Any], object], path: str, trace_json: bytes) -> str | None:
    """Return None for a pass, and otherwise the unsanitized evidence. The function gets its own copy of the trace."""
    try:
        outcome = function(orjson.loads(trace_json))
    except (Exception, SystemExit) as error:
        return f"{path} raised {type(error).__name__}"
    if outcome is True:
        return None
    if isinstance(outcome, str) and outcome:
        return str.__str__(outcome)
    return f"{path} returned {outcome if outcome is False else type(outcome).__name__}"


class FunctionProcess:
    """Thread-safe. The child starts at the first call, and again after a timeout or crash."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._child: _Child | None = None

    def call_function(self, trace_json: bytes) -> str | None:
        with self._lock:
            child, self._child = self._child, None  # after any interruption, its next reply would be a stale one
            if child is None or child.parent_id != os.getpid() or child.process.poll() is not None:
                child = _Child(self._path)
            try:
                child.connection.send((trace_json, TIMEOUT_S))
                if not child.connection.poll(TIMEOUT_S):
                    return f"{self._path} timed out after {TIMEOUT_S} s"
                failure: str | None = child.connection.recv()
            except (EOFError, OSError):
                return f"{self._path} crashed its process"
            self._child = child
            return failure


class _Child:
    """The process is killed when this object is released."""

    def __init__(self, path: str) -> None:
        self.parent_id = os.getpid()
        self.connection, child_connection = Pipe()
        with child_connection:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-c", _CHILD_PROGRAM, path, str(child_connection.fileno())],
                stdin=subprocess.DEVNULL,
                pass_fds=[child_connection.fileno()],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
            )
        weakref.finalize(self, _kill_process, self.process, self.parent_id)
        with suppress(EOFError):
            if self.connection.poll(_IMPORT_TIMEOUT_S) and self.connection.recv():
                return
        raise StreamprocError(f"the function gate {path} cannot be imported in a new process")


def _kill_process(process: "subprocess.Popen[bytes]", parent_id: int) -> None:
    if parent_id == os.getpid():  # a fork of the parent does not own it
        process.kill()
        process.wait()


def serve_calls() -> None:
    """The child's main function. It returns when the parent closes the connection."""
    path, connection = sys.argv[1], Connection(int(sys.argv[2]))
    for stop_signal in (signal.SIGINT, signal.SIGTERM):  # sent to a whole process group, it would fail the gate
        signal.signal(stop_signal, signal.SIG_IGN)
    function = resolve_name(path)
    with suppress(EOFError, OSError):
        connection.send(True)
        while True:
            trace_json, timeout_s = connection.recv()
            signal.alarm(timeout_s + 1)  # ends a hung call whose parent was killed
            failure = call_function(function, path, trace_json)
            signal.alarm(0)
            sys.stdout.flush()
            connection.send(failure)
