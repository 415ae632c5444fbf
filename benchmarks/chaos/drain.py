"""Waits for a pipeline to drain for as long as it makes progress, and names the partitions that do not."""

import time

from confluent_kafka import KafkaException

STALL_TIMEOUT_S = 300
_QUIET_S = 3
_REPORT_INTERVAL_S = 30
_STAGES = (
    *(("assemble", topic) for topic in ("otlp-spans", "trace-steps")),
    ("gate", "raw-traces"),
    ("judge", "judge-jobs"),
    *(("groups", topic) for topic in ("waiting", "decisions")),
    *(("store", topic) for topic in ("decisions", "run-groups", "rollups")),
    ("forward-langfuse", "decisions"),
)


def wait_for_drain(offsets, is_assembled, has_failed, stall_timeout_s=STALL_TIMEOUT_S):
    """Return the partitions that have lag once no offset has been committed for `stall_timeout_s`.

    `is_assembled()` is false while the assemble role holds a trace whose spans it has committed.
    """
    last_committed, lags = None, {"the offsets cannot be read": 1}
    progress_s = report_s = time.monotonic()
    while not has_failed() and time.monotonic() - progress_s < stall_timeout_s:
        try:
            committed, lags = _read_offsets(offsets)
            if committed != last_committed:
                last_committed, progress_s = committed, time.monotonic()
            elif not lags and time.monotonic() - progress_s >= _QUIET_S and is_assembled():
                break
        except KafkaException:
            offsets.close()  # new clients look up each partition's leader again
        if time.monotonic() - report_s >= _REPORT_INTERVAL_S:
            report_s = time.monotonic()
            print(f"draining: {sum(lags.values()):,} records for {sorted({name.split()[0] for name in lags})}")
        time.sleep(0.5)
    return set(lags)


def _read_offsets(offsets):
    committed = {stage: offsets.get_committed_offsets(*stage) for stage in _STAGES}
    ends = {topic: offsets.get_end_offsets(topic) for topic in {topic for _, topic in _STAGES}}
    lags = {
        f"{role} {topic}[{partition}]": ends[topic][partition] - offset
        for (role, topic), partition_offsets in committed.items()
        for partition, offset in enumerate(partition_offsets)
        if offset != ends[topic][partition]
    }
    return committed, lags
