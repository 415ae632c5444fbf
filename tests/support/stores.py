"""Stores of both kinds, and functions that populate them as the pipeline would."""

import orjson
import pytest

from streamproc import insights
from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contribution import Contribution, build_contribution
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.traces import make_decision


class Clock:
    def __init__(self, now=1_786_000_000.0):
        self.now = now

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture(params=["sqlite", "dynamodb"])
def store(request, tmp_path, namespace, monkeypatch, clock):
    """Import `clock` along with it."""
    url = f"sqlite:///{tmp_path}/store.db"
    if request.param == "dynamodb":
        monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", request.getfixturevalue("dynamodb"))
        url = f"dynamodb://{namespace}decisions"
    with open_store(StoreSettings(url=url), clock) as opened:
        opened.setup()
        yield opened
        opened.teardown()


def pair_with_json(records):
    return [(record, orjson.dumps(record)) for record in records]


def get_superseded_contribution(decision):
    return Contribution(**decision["supersedes"]) if decision.get("supersedes") else None


def submit_test_review(store, trace_id, status, reviewer="Ana", **verdict_fields):
    """Submit a verdict, and return the decision that it publishes."""
    published = []

    def publish_decision(value, key):
        published.append(orjson.loads(value))
        return True

    insights.submit_review(
        store, publish_decision, trace_id, insights.Verdict(status=status, reviewer=reviewer, **verdict_fields)
    )
    return published[0]


def save_decisions(store, decisions, now=1_786_000_000.0):
    """Write decisions, with the run groups and rollups that they change."""
    assert not store.decisions.put_decisions(pair_with_json(decisions))
    save_aggregates(store, decisions, now)


def save_aggregates(store, decisions, now=1_786_000_000.0):
    """Write only the run groups and rollups. Takes waiting notices too."""
    aggregator = save_rollups(store, decisions, now, store.aggregates.get_run_group)
    assert not store.aggregates.put_run_groups(pair_with_json(aggregator.collect_changed_groups(now)))


def save_rollups(store, decisions, now=1_786_000_000.0, load_group=lambda *_: None):
    """Write only the rollups, and return the aggregator."""
    aggregator = Aggregator(load_group, lambda key: next(iter(store.aggregates.get_rollups(key)), None))
    for decision in decisions:
        aggregator.replace_contribution(
            decision["policy_id"], get_superseded_contribution(decision), build_contribution(decision)
        )
    assert not store.aggregates.put_rollups(pair_with_json(aggregator.collect_changed_rollups(now, "test").values()))
    return aggregator


def make_decisions(count, status="PASS", prefix=None, **fields):
    """Decisions that differ only in their trace ids, and are in no run group unless `fields` name one."""
    template = make_decision(status, **{"run_group_id": ""} | fields)
    prefix = prefix or f"{template['prompt_version']}-{template['overall_status']}"
    return [template | {"trace_id": f"{prefix}-{number}"} for number in range(count)]


@pytest.fixture
def sqlite_store(tmp_path, clock):
    """For tests that do not depend on the backend."""
    with open_store(StoreSettings(url=f"sqlite:///{tmp_path}/store.db"), clock) as opened:
        opened.setup()
        yield opened
