"""Measure the risk model against labels.

    python -m benchmarks.risk_model TRACES LABELS [TRACES LABELS ...]

A label is `{"trace_id": ..., "faithful": true}`. The run groups are split into five parts. Each part is scored by a
model that was fitted, and whose hyperparameters were chosen, on the other four.
"""

import statistics
import sys
import time
from pathlib import Path

from sklearn.metrics import roc_auc_score

from benchmarks.local_judge import read_records
from streamproc.risk.example import Example
from streamproc.risk.features import extract_features
from streamproc.risk.fitting import fit_model, split_by_cluster
from streamproc.risk.inputs import TextSource, build_trace_input

FOLD_COUNT = 5


def compute_held_out_scores(traces_path: Path, labels_path: Path, source: TextSource = "archive") -> list[dict]:
    """Return `trace_id`, `run_group_id`, `faithful`, `risk_score` and the scoring's `cpu_ms` of each trace."""
    traces = read_records(traces_path)
    labels = {label["trace_id"]: label["faithful"] for label in read_records(labels_path)}
    features = [extract_features(build_trace_input(trace, source)) for trace in traces]
    examples = [
        Example(trace_features, not labels[trace["trace_id"]], 1, trace["run_group_id"], 0)
        for trace, trace_features in zip(traces, features, strict=True)
    ]
    rows = []
    for train_indexes, test_indexes in split_by_cluster(examples, FOLD_COUNT):
        model = fit_model([examples[index] for index in train_indexes], source)
        for trace in (traces[index] for index in test_indexes):
            started_s = time.thread_time()
            risk_score = model.score_trace(trace)
            cpu_ms = 1000 * (time.thread_time() - started_s)
            row = {name: trace[name] for name in ("trace_id", "run_group_id")}
            rows.append(row | {"faithful": labels[trace["trace_id"]], "risk_score": risk_score, "cpu_ms": cpu_ms})
    return rows


def measure_model(traces_path: Path, labels_path: Path) -> None:
    for source in ("archive", "store"):
        rows = compute_held_out_scores(traces_path, labels_path, source)
        auroc = roc_auc_score([not row["faithful"] for row in rows], [row["risk_score"] for row in rows])
        cpu_ms = statistics.fmean(row["cpu_ms"] for row in rows)
        print(f"{traces_path.name}, text of the {source}: AUROC {auroc:.3f}, {cpu_ms:.2f} ms of CPU a trace")


if __name__ == "__main__":
    paths = [Path(argument) for argument in sys.argv[1:]]
    if not paths or len(paths) % 2:
        sys.exit(__doc__)
    for pair in zip(paths[::2], paths[1::2], strict=True):
        measure_model(*pair)
