"""`stats` by metadata and under filters gives the figures of the totals."""

import random

import pytest

from streamproc import insights
from streamproc.annotations.erasure import erase_subjects
from streamproc.archive.archive import open_archive
from streamproc.archive.errors import ArchiveUnavailableError
from streamproc.archive.queries import current_rows, slice_totals
from streamproc.archive.summary import reader, writer
from streamproc.archive.tables import SLICE_SUMMARY
from streamproc.insights.statistics import risk_control
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.archived_traces import approximate_rows, archive_runs, flatten_rows, make_run
from tests.support.archives import archive, dump_all_files
from tests.support.clustered_traffic import make_review
from tests.support.stores import clock, save_aggregates

__all__ = ["archive", "clock"]

TENANTS = ("acme", "globex")


def generate_runs(cluster_field):
    rng = random.Random(1)
    for number in range(240):
        status = rng.choice(["PASS", "PASS", "FAIL", "REVIEW", "UNJUDGED"])
        trace, decision = make_run(
            f"t{number}",
            status,
            sample_rate=rng.choice([0.1, 0.25, 1]),
            prompt_version=rng.choice(["v1", "v2"]),
            model_version=rng.choice(["m1", "m2"]),
            timestamp=f"2026-08-0{rng.choice('34')}T1{rng.randrange(3)}:30:00Z",
            total_latency_ms=rng.choice([100, 900, 4000, 4001, 70_000]),
            metadata={"tenant": rng.choice(TENANTS)},
            **({cluster_field: f"c{rng.randrange(25)}"} if cluster_field and number % 4 else {}),
        )
        if decision["overall_status"] == "UNJUDGED":
            decision |= rng.choice([{}, {"reasons": ["judge_error"]}, {"reasons": ["budget_spent"], "sample_rate": 0}])
        elif decision.get("judge_result"):
            decision |= {"judge_id": rng.choice(["a", "b"]), "rule": "strict"}
            decision["judge_result"]["mean_faithfulness"] = rng.choice([None, 0.5, 0.75])
        if number % 7 and all(gate["passed"] for gate in decision["gate_results"]):
            decision["risk_score"] = (number % 5 + (1 if status == "PASS" else 4)) / 10
        if number % 20 == 0:
            decision |= {"overall_status": rng.choice(["WAITING", "LOST", "WITHDRAWN"]), "judge_result": None}
        yield trace, decision
        if decision["overall_status"] == "REVIEW" and number % 2:
            yield trace, make_review(decision, "PASS")


@pytest.mark.parametrize("cluster_field", [None, "run_group_id", "session_id"])
def test_slice_equals_totals_of_the_same_traces(sqlite_store, tmp_path, monkeypatch, cluster_field):
    monkeypatch.setattr(risk_control, "_MIN_VERDICTS", 5)
    if cluster_field == "run_group_id":
        monkeypatch.setattr(current_rows, "_MAX_SHARD_ROWS", 200)
        monkeypatch.setattr(current_rows, "_SAMPLE_ROWS_PER_SHARD", 60)
    runs = list(generate_runs(cluster_field))
    archive_runs(sqlite_store, runs)
    archive_runs(sqlite_store, runs[:50])
    archive_runs(sqlite_store, [(trace, decision | {"risk_score": None}) for trace, decision in runs[50:100]])
    open_archive(sqlite_store).write_decisions([runs[1][1] | {"overall_status": "WAITING", "judge_result": None}])
    with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/acme.db")) as totals_store:
        totals_store.setup()
        save_aggregates(totals_store, [run[1] for run in runs if run[0].trace["metadata"]["tenant"] == "acme"])
        period = insights.Scope(since="2026-08-03T11:45:00Z", until="2026-08-04T11:15:00Z", prompt_version="v1")
        for scope, by in [(insights.Scope(), "version"), (insights.Scope(), "policy"), (period, "prompt")]:
            sliced = insights.stats(sqlite_store, scope, by, where=["metadata.tenant=acme"])
            assert sliced.rows
            assert flatten_rows(sliced) == approximate_rows(insights.stats(totals_store, scope, by))
        [expected] = flatten_rows(insights.stats(totals_store, by="policy"))
    acme, globex = flatten_rows(insights.stats(sqlite_store, by="metadata.tenant"))
    assert acme == pytest.approx(expected | {"slice": "acme"}, abs=1e-7)
    assert globex["slice"] == "globex"


def test_resent_trace_counts_only_in_its_latest_slice_and_period(sqlite_store):
    old = make_run("t", "FAIL", metadata={"tenant": "acme"}, timestamp="2026-08-01T00:00:00Z")
    new = make_run("t", "PASS", "2026-08-04T11:00:00.000Z", metadata=None, timestamp="2026-08-04T00:00:00Z")
    archive_runs(sqlite_store, [new, old])
    [row] = insights.stats(sqlite_store, by="metadata.tenant").rows
    assert (row.slice, row.traces, row.pass_rate.value) == (None, 1, 1)
    assert insights.stats(sqlite_store, insights.Scope(until="2026-08-02"), "metadata.tenant").rows == []


def test_command_prints_a_row_for_each_value_and_rejects_what_it_cannot_do(sqlite_store, run_command, monkeypatch):
    assert "STREAMPROC_ARCHIVE" in run_command("stats", "--by", "metadata.tenant", code=2)
    open_archive(sqlite_store).create_tables()
    assert "No archived traces match" in run_command("stats", "--by", "metadata.tenant")
    archive_runs(sqlite_store, [make_run(tenant, metadata={"tenant": tenant}) for tenant in TENANTS])
    lines = run_command("stats", "--by", "metadata.tenant").splitlines()
    assert [line.split()[:2] for line in lines[2:5]] == [["metadata.tenant", "TRACES"], ["acme", "1"], ["globex", "1"]]
    assert "metadata.NAME" in run_command("stats", "--by", "tenant", code=2)
    assert "--every" in run_command("stats", "--where", "tool=x", "--every", "day", code=2)
    assert "pass_k" in run_command("stats", "--where", "tool=x", "--pass-k", code=2)
    monkeypatch.setattr(slice_totals, "MAX_SLICES", 1)
    assert "more than 1 values" in run_command("stats", "--by", "metadata.tenant", code=2)
    monkeypatch.setattr(current_rows, "MAX_AGGREGATED_ROWS", 1)
    assert "narrow since and until" in run_command("stats", "--where", "tool=x", code=2)


def read_slices(store):
    period = insights.Scope(since="2026-08-03T11:45:00Z", until="2026-08-04T11:15:00Z", prompt_version="v1")
    results = [
        insights.stats(store, by="metadata.tenant"),
        insights.stats(store, period, where=["metadata.tenant=acme"]),
    ]
    return [row for result in results for row in flatten_rows(result)]


def assert_summary_equals_join(store, monkeypatch, is_used=True):
    with monkeypatch.context() as patch:
        patch.setattr(reader, "_read_summary", lambda *_: None)
        expected = [pytest.approx(row, abs=1e-7) for row in read_slices(store)]
    with monkeypatch.context() as patch:
        if is_used:
            patch.delattr(reader, "check_slice_count")  # only the join of all rows calls it
        assert read_slices(store) == expected


def update_summary(archive, clock, monkeypatch, **options):
    monkeypatch.setattr(writer, "MIN_NEW_DECISIONS", 1)
    clock.now += 1
    writer.update_summary(archive, **options)


def test_summary_follows_newer_rows(archive, clock, monkeypatch):
    store, runs = archive.store, list(generate_runs("session_id"))
    reviews = [run for run in runs if run[1].get("review")]
    moved = {"trace_id": "moved", "timestamp": "2026-07-01T00:00:00Z", "metadata": {"tenant": "initech"}}
    late_trace, late_decision = make_run("late", metadata={"tenant": "acme"})
    unlabelled = [make_run(f"u{year}", timestamp=f"{year}-06-01T00:30:00Z", metadata=None) for year in (1969, 2026)]
    archive_runs(store, [run for run in runs[:200] if run not in reviews] + [make_run(**moved), *unlabelled])
    archive.write_decisions([late_decision, runs[-1][1] | {"overall_status": "WAITING", "judge_result": None}])
    update_summary(archive, clock, monkeypatch)

    resend = make_run("moved", "FAIL", "2026-08-04T11:00:00.000Z", metadata={"tenant": "globex"})
    archive_runs(store, [*runs[150:], *reviews, resend, (late_trace, None)])
    assert_summary_equals_join(store, monkeypatch)
    update_summary(archive, clock, monkeypatch)
    assert_summary_equals_join(store, monkeypatch)


@pytest.mark.parametrize("archive", ["directory"], indirect=True)
def test_summary_is_unused_after_a_late_commit_or_erasure_until_it_is_updated(archive, clock, monkeypatch):
    store, acme = archive.store, {"tenant": "acme"}
    runs = [make_run(f"t{day}", timestamp=f"2026-08-0{day}T00:00:00Z", metadata=acme) for day in (1, 2, 4)]
    archive_runs(store, [*runs, make_run("secret", user_id="dana", metadata={"tenant": "Zanzibar"})])
    update_summary(archive, clock, monkeypatch)

    clock.now -= 0.5
    archive_runs(store, [make_run("t1", "FAIL", "2026-08-04T11:00:00.000Z", metadata=acme)])
    assert_summary_equals_join(store, monkeypatch, is_used=False)
    monkeypatch.setattr(writer, "_MAX_COMMIT_ROWS", 1)
    update_summary(archive, clock, monkeypatch, max_commits=1)
    assert_summary_equals_join(store, monkeypatch, is_used=False)
    update_summary(archive, clock, monkeypatch)
    erase_subjects(store, user_ids=["dana"])
    assert b"Zanzibar" not in dump_all_files(archive.url)
    assert_summary_equals_join(store, monkeypatch, is_used=False)
    update_summary(archive, clock, monkeypatch)
    assert_summary_equals_join(store, monkeypatch)


@pytest.mark.parametrize("archive", ["directory"], indirect=True)
def test_summary_rejects_a_commit_that_is_based_on_an_older_version(archive):
    archive.storage.create_table(SLICE_SUMMARY)
    archive.storage.replace_rows(SLICE_SUMMARY, 0, "hour = 1", [{"day": "0", "hour": 1}])
    with pytest.raises(ArchiveUnavailableError):
        archive.storage.replace_rows(SLICE_SUMMARY, 0, "hour = 25", [{"day": "1", "hour": 25}])
