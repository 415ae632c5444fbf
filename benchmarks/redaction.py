"""Measure redaction's errors on labelled sentences, and its speed on traces.

    python -m benchmarks.redaction FILE...

A `.txt` file has the format of `tests/data/redaction/`. Any other file is JSON Lines of traces, optionally gzipped.
"""

import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.local_judge import read_records
from streamproc.core.redaction import Redactor
from tests.support.redaction_sentences import is_damaged, is_leaked, read_sentences

REPETITION_COUNT = 5


def measure_errors(path: Path) -> None:
    sentences = read_sentences(path)
    private_count = sum(bool(sentence.private_values) for sentence in sentences)
    leaked, damaged = list(filter(is_leaked, sentences)), list(filter(is_damaged, sentences))
    print(f"{path.name}: missed {len(leaked)} of {private_count}, damaged {len(damaged)} of {len(sentences)}")
    for sentence in (*leaked, *damaged):
        print(f"  {sentence.text}\n    {Redactor().redact_text(sentence.text)}")


def extract_texts(trace: Any) -> list[str]:
    chunks = [chunk for snapshot in trace["retrieval_snapshots"] for chunk in snapshot["chunks"]]
    contents = [entry["content"] for entry in (*chunks, *trace.get("messages", ()))]
    return list(filter(None, [*contents, trace["final_response"]]))


def measure_speed(path: Path) -> None:
    traces = list(map(extract_texts, read_records(path)))
    size_kb = sum(len(text.encode()) for texts in traces for text in texts) / 1000
    durations_s = []
    for _ in range(REPETITION_COUNT):
        started = time.process_time()
        for texts in traces:
            list(map(Redactor().redact_text, texts))
        durations_s.append(time.process_time() - started)
    print(f"{path.name}: {1e6 * min(durations_s) / size_kb:.1f} µs a KB")


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    for argument in map(Path, sys.argv[1:]):
        (measure_errors if argument.suffix == ".txt" else measure_speed)(argument)
