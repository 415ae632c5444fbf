"""Figures from the archive equal those from the totals, with real workers."""

import time

import pytest

from streamproc import insights
from streamproc.archive.archive import open_archive
from streamproc.archive.tables import TABLES
from streamproc.core.contracts.records import format_time
from streamproc.store import open_store
from tests.support.archived_traces import approximate_rows, flatten_rows
from tests.support.pipeline import Pipeline
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka

ROLES = ("gate", "judge", "groups", "store", "archive")
TRACE_COUNT = 300
ENVIRONMENT = {"STREAMPROC_JUDGE": "local", "STREAMPROC_JUDGE_SAMPLE_RATE": "0.5", "STREAMPROC_ARCHIVE_FLUSH_S": "0.1"}


def test_archive_figures_equal_totals_after_kill_resends_reviews_and_compaction(commands, kafka, namespace):
    traces = [
        make_trace(
            trace_id=f"t{number}",
            run_group_id="",
            session_id=f"s{number // 3}",
            timestamp=format_time(time.time()),
            prompt_version=f"v{number % 2}",
            total_latency_ms=12_000 if number % 7 == 0 else 900,
            metadata={"tenant": "acme"},
        )
        for number in range(TRACE_COUNT)
    ]
    changed_traces = [trace | {"total_latency_ms": 50_000} for trace in traces[:20]]
    with Pipeline(commands, kafka, namespace, **ENVIRONMENT) as pipeline, open_store(pipeline.settings.store) as store:
        archive = open_archive(store)

        def publish_twice(value, key):
            pipeline.send_records([value, value], "decisions", key)
            return True

        def read_archived_rows():
            return flatten_rows(insights.stats(store, where=["metadata.tenant=acme"]))

        def has_final_totals(review_count):
            rows = insights.stats(store, by="policy").rows
            counts = [(row.traces, row.waiting, row.gate_failures.get("LATENCY_SLA"), row.reviewed) for row in rows]
            return counts == [(TRACE_COUNT, 0, 60, review_count)]  # 43 were slow, and 17 more became slow

        worker = pipeline.start_worker(*ROLES)
        pipeline.send_records(traces[:150])
        worker.wait_until(lambda: archive.query_rows("SELECT 1 FROM traces LIMIT 1"), "an archived trace")
        pipeline.send_records(traces[100:])
        worker.kill()
        worker = pipeline.start_worker(*ROLES)
        pipeline.send_records(traces[:50] + changed_traces)
        worker.wait_until(lambda: has_final_totals(0), "the totals of all traces")
        judged = [decision for decision in insights.all_decisions(store) if decision.get("judge_result")]
        for decision in judged[:5]:
            verdict = insights.Verdict(
                status="PASS" if decision["overall_status"] == "FAIL" else "FAIL", reviewer="Ana"
            )
            insights.submit_review(store, publish_twice, decision["trace_id"], verdict)
        worker.wait_until(lambda: has_final_totals(5), "the totals of the reviews")
        expected = approximate_rows(insights.stats(store))
        worker.wait_until(lambda: read_archived_rows() == expected, "the archive to equal the totals")
        worker.kill()

        for table in TABLES[:2]:
            files = archive.storage.list_files(table)
            archive.storage.compact_days(table, [day for day, _ in files], 2**27)
            assert len(archive.storage.list_files(table)) < len(files)
        assert archive.query_rows("SELECT count(*) AS count FROM traces")[0]["count"] > TRACE_COUNT
        assert read_archived_rows() == expected
        assert len(insights.search_traces(store, limit=1000).traces) == TRACE_COUNT
