"""A local file of the traces and decisions that an unfinished experiment has paid for."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import orjson
from xxhash import xxh3_64_hexdigest

from streamproc.annotations.journaled_writer import get_state_path
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import DecisionDict
from streamproc.settings import Settings


class Checkpoint:
    """`traces`, as JSON, and `decisions` are keyed by trace id. Any thread may add to them."""

    def __init__(self, settings: Settings, application: str, prompt_version: str) -> None:
        digest = xxh3_64_hexdigest(orjson.dumps([application, prompt_version]))
        self.path = get_state_path(settings, "experiments").with_suffix(f".{digest}.jsonl")
        self.traces: dict[str, bytes] = {}
        self.decisions: dict[str, DecisionDict] = {}
        self._file: BinaryIO | None = None

    def load_records(self) -> None:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            for line in file:
                with suppress(orjson.JSONDecodeError):  # the process was killed during this write
                    kind, trace_id, record = orjson.loads(line)
                    if kind == "trace":
                        self.traces[trace_id] = record.encode()
                    else:
                        self.decisions[trace_id] = record

    @contextmanager
    def open_for_writing(self, *, truncate: bool) -> Iterator[None]:
        with open(self.path, "ab", buffering=0, opener=_open_private) as self._file:
            try:
                fcntl.flock(self._file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StreamprocError("another process is running this suite with this prompt version") from None
            if truncate:
                self._file.truncate(0)
            yield

    def add_trace(self, trace_id: str, body: bytes) -> None:
        self.traces[trace_id] = body
        self._append_record("trace", trace_id, body.decode())

    def add_decisions(self, decisions: list[DecisionDict]) -> None:
        for decision in decisions:
            self.decisions[decision["trace_id"]] = decision
            self._append_record("decision", decision["trace_id"], decision)

    def _append_record(self, *record: object) -> None:
        if self._file:  # a dry run writes nothing
            self._file.write(b"\n" + orjson.dumps(record))  # the newline comes first, to end a truncated record


def _open_private(path: str | Path, flags: int) -> int:
    return os.open(path, flags, 0o600)
