import json

import pytest

from streamproc.insights.groups import list_run_groups
from streamproc.settings import load_settings
from streamproc.store import StoreUnavailable, open_store
from streamproc.store.aggregates import AggregateRepository
from streamproc.store.decisions import DecisionRepository
from tests.support.traces import make_trace

GROUNDED, INVENTED = "Refunds are accepted for 30 days.", "Refunds are accepted for 90 days."


@pytest.fixture(autouse=True)
def _local_judge_and_sqlite(monkeypatch, tmp_path):
    monkeypatch.setenv("STREAMPROC_JUDGE", "local")
    monkeypatch.setenv("STREAMPROC_STORE", f"sqlite:///{tmp_path}/store.db")


@pytest.fixture
def save_traces(cli, write_traces):
    return lambda traces, **options: cli("evaluate", "--save", write_traces(traces), **options)


def make_runs(count, response=GROUNDED):
    return [make_trace(trace_id=f"t{number}", final_response=response) for number in range(count)]


def read_status_counts(cli):
    """Return the status counts, after asserting that the totals and the run group agree."""
    (row,) = json.loads(cli("stats", "--json").stdout)["rows"]
    with open_store(load_settings().store) as store:
        (group,) = list_run_groups(store, unstable_only=False).groups
    assert {status: count for status, count in row["status_counts"].items() if count} == group.status_counts
    return group.status_counts


def test_repeated_save_counts_trace_once(cli, save_traces):
    save_traces(make_runs(1200) + make_runs(3))  # more than one batch
    assert read_status_counts(cli) == {"PASS": 1200}
    save_traces(make_runs(1201))
    assert read_status_counts(cli) == {"PASS": 1201}


def test_changed_content_replaces_previous_decision(cli, save_traces):
    save_traces(make_runs(3))
    save_traces(make_runs(1, INVENTED))
    assert read_status_counts(cli) == {"PASS": 2, "FAIL": 1}
    save_traces(make_runs(1))
    assert read_status_counts(cli) == {"PASS": 3}


def test_gates_only_save_preserves_earlier_verdicts(cli, save_traces):
    save_traces(make_runs(2))
    save_traces(make_runs(3), env={"STREAMPROC_JUDGE_SAMPLE_RATE": "0"})
    assert read_status_counts(cli) == {"PASS": 2, "UNJUDGED": 1}


@pytest.mark.parametrize(
    ("repository", "write"),
    [
        (DecisionRepository, "put_decisions"),
        (AggregateRepository, "put_run_groups"),
        (AggregateRepository, "put_rollups"),
    ],
)
def test_interrupted_save_is_completed_by_next_save(cli, save_traces, monkeypatch, repository, write):
    def raise_unavailable(*_):
        raise StoreUnavailable("the store is unavailable")

    with monkeypatch.context() as patch:
        patch.setattr(repository, write, raise_unavailable)
        assert "the store is unavailable" in save_traces(make_runs(3), check=False).stderr
    save_traces(make_runs(4))
    assert read_status_counts(cli) == {"PASS": 4}


def test_concurrent_saves_count_traces_once(cli, commands, write_traces):
    path = write_traces(make_runs(1500))
    same_machine = {"STREAMPROC_DATA_DIR": path.parent / "state"}
    processes = [commands.start("evaluate", "--save", path, env=same_machine) for _ in range(2)]
    assert [process.wait(120) for process in processes] == [0, 0]
    assert read_status_counts(cli) == {"PASS": 1500}


def test_missing_store_fails_before_any_judge_call(save_traces, stub, dynamodb):
    env = {"STREAMPROC_STORE": "dynamodb://absent", "AWS_ENDPOINT_URL_DYNAMODB": dynamodb, "STREAMPROC_JUDGE": ""}
    result = save_traces(make_runs(2), env=env, check=False)
    assert (result.returncode, result.stdout, stub.requests) == (2, "", [])
    assert "streamproc setup" in result.stderr


def test_model_interval_is_independent_of_other_models_in_run_groups(cli, save_traces, sample):
    def read_first_model_rates(store, traces):
        env = {"STREAMPROC_STORE": f"sqlite:///{store}.db"}
        save_traces(traces, env=env)
        rows = json.loads(cli("stats", "--model", "model-0", "--json", env=env).stdout)["rows"]
        return [bound for row in rows for rate in ("pass_rate", "gate_pass_rate") for bound in row[rate].values()]

    traces = [trace | {"model_version": f"model-{number // 180}"} for number, trace in enumerate(sample)]
    assert read_first_model_rates("after", traces[::-1]) == pytest.approx(read_first_model_rates("alone", traces[:180]))
