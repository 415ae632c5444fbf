"""Finds the traces that wait for the judge.

They have no stored decision, while the gate failures of the same minutes have one. A replay under another policy that
skipped them would count only the failures.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress

import orjson

from streamproc.core.contracts.records import DecisionDict, WaitingNoticeDict
from streamproc.core.validation.record_reader import InvalidRecordError, RecordReader
from streamproc.evaluation.gate_runner import build_decision
from streamproc.kafka.topic_reader import TopicReader


class WaitingNotices:
    """`open_reader` opens the `waiting` topic, which is read at the first lookup."""

    def __init__(self, open_reader: Callable[[], TopicReader]) -> None:
        self._open_reader = open_reader
        self._is_loaded = False
        self._parser: RecordReader[WaitingNoticeDict] = RecordReader("waiting_notice.json")
        self._notices = sqlite3.connect("")  # a temporary file
        self._notices.execute("CREATE TABLE notices (trace_id TEXT PRIMARY KEY, notice BLOB)")

    def get_history(self, trace_id: str) -> list[DecisionDict]:
        """Return the trace's latest notice as an UNJUDGED decision, or nothing if the gates have not sampled it."""
        if not self._is_loaded:
            self._load_notices()
        rows = self._notices.execute("SELECT notice FROM notices WHERE trace_id = ?", [trace_id])
        notices = [orjson.loads(value) for (value,) in rows]
        return [build_decision(notice, "UNJUDGED", [], notice["eval_timestamp"]) for notice in notices]

    def close(self) -> None:
        self._notices.close()

    def _load_notices(self) -> None:
        with closing(self._open_reader()) as reader:
            for batch in reader.read_batches():
                for record in batch:
                    with suppress(InvalidRecordError):  # the groups role dead-letters it
                        row = self._parser.read_record(record.value())["trace_id"], record.value()
                        self._notices.execute("INSERT OR REPLACE INTO notices VALUES (?, ?)", row)
        self._is_loaded = True
