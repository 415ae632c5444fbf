"""Measure the `local` judge against labels.

    python -m benchmarks.local_judge TRACES LABELS [TRACES LABELS ...]
    python -m benchmarks.local_judge TRACES

A label is `{"trace_id": ..., "faithful": true}`. Without labels, each assistant turn that follows a tool result in
`messages` is judged. A hash of the run group splits each set into the half that constants are tuned on and the rest.
"""

import gzip
import json
import statistics
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from streamproc.core.redaction import Redactor
from streamproc.evaluation.evaluators.faithfulness import assess_judge_input
from streamproc.evaluation.judge_input import build_judge_input

PASS_THRESHOLD = 0.7
STATUSES = "PASS", "REVIEW", "FAIL", "UNJUDGED"
LABEL_NAMES = {True: "faithful", False: "unfaithful", None: "unlabelled"}


class Row(NamedTuple):
    is_held_out: bool
    faithful: bool | None
    score: float
    status: str


def read_records(path: Path) -> list[Any]:
    content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return list(map(json.loads, content.splitlines()))


def split_turns(trace: Any) -> Iterator[Any]:
    messages = [*trace["messages"], {"role": "assistant", "content": trace["final_response"]}]
    for index, message in enumerate(messages[1:], 1):
        if message["role"] == "assistant" and message.get("content") and messages[index - 1]["role"] == "tool":
            yield trace | {"messages": messages[:index], "final_response": message["content"], "tool_call_traces": []}


def judge_trace(trace: Any, faithful: bool | None) -> Row:
    is_held_out = bool(zlib.crc32(trace["run_group_id"].encode()) % 2)
    result = assess_judge_input(build_judge_input(trace, Redactor().redact_text))
    if result is None:
        return Row(is_held_out, faithful, 1.0, "UNJUDGED")
    status = "REVIEW" if result.unsure else "PASS" if result.faithfulness >= PASS_THRESHOLD else "FAIL"
    return Row(is_held_out, faithful, result.faithfulness, status)


def format_balanced_accuracy(rows: list[Row]) -> str:
    outcomes = [[(row.score >= PASS_THRESHOLD) == label for row in rows if row.faithful == label] for label in (1, 0)]
    return f"{statistics.mean(map(statistics.fmean, outcomes)):.3f}" if all(outcomes) else "undefined"


def measure_accuracy(traces_path: Path, labels_path: Path | None) -> None:
    traces = read_records(traces_path)
    labels = {label["trace_id"]: label["faithful"] for label in read_records(labels_path)} if labels_path else {}
    if not labels_path:
        traces = [turn for trace in traces for turn in split_turns(trace)]
    started = time.process_time()
    all_rows = [judge_trace(trace, labels[trace["trace_id"]] if labels else None) for trace in traces]
    print(f"{traces_path.name}: {1000 * (time.process_time() - started) / len(traces):.2f} ms of CPU a trace")
    for part, rows in (("all", all_rows), ("held out", [row for row in all_rows if row.is_held_out])):
        for label, name in LABEL_NAMES.items():
            if counts := Counter(row.status for row in rows if row.faithful is label):
                print(f"  {part}, {name}: " + ", ".join(f"{counts[status]} {status}" for status in STATUSES))
        decided_rows = [row for row in rows if row.status in ("PASS", "FAIL")]
        print(
            f"  {part}, balanced accuracy: {format_balanced_accuracy(rows)} at a score of {PASS_THRESHOLD}, "
            f"{format_balanced_accuracy(decided_rows)} of PASS and FAIL"
        )


if __name__ == "__main__":
    paths = [Path(argument) for argument in sys.argv[1:]]
    if len(paths) == 1:
        measure_accuracy(paths[0], None)
    elif not paths or len(paths) % 2:
        sys.exit(__doc__)
    else:
        for pair in zip(paths[::2], paths[1::2], strict=True):
            measure_accuracy(*pair)
