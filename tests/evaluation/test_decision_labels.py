"""The application, session and dimensions of a decision."""

import orjson
import pytest

from streamproc import Evaluator
from streamproc.core.limits import MAX_ID_BYTES
from streamproc.core.sampling import create_fixed_rate_sampler
from tests.support.traces import make_decision, make_trace


def test_decision_has_application_session_and_environment():
    metadata = {"service.name": "shop", "environment": "prod", "tenant": "acme"}

    decision = make_decision(session_id="s-1", metadata=metadata)

    assert [decision[name] for name in ("application", "session_id")] == ["shop", "s-1"]
    assert decision["dimensions"] == {"environment": "prod"}


@pytest.mark.parametrize("value", ["dana@example.com", "chat:+1 415 555 0132"])
def test_private_session_id_and_dimension_are_not_stored(value):
    decision = make_decision(session_id=value, metadata={"environment": value})

    assert value not in orjson.dumps(decision).decode()
    assert decision["session_id"] == make_decision(session_id=value, trace_id="other")["session_id"]
    assert decision["session_id"] != make_decision(session_id="lee@example.com")["session_id"]


def test_long_dimension_is_bounded():
    assert len(make_decision(metadata={"environment": "é" * 200})["dimensions"]["environment"].encode()) <= MAX_ID_BYTES


def test_policy_dimensions_select_keys_without_changing_policy_id(tmp_path):
    (tmp_path / "policy.yaml").write_text("dimensions: [tenant]")
    trace = make_trace(metadata={"environment": "prod", "tenant": "acme"})

    with Evaluator(judge="local") as default, Evaluator(judge="local", policy=tmp_path / "policy.yaml") as custom:
        before, after = default.evaluate(trace), custom.evaluate(trace)

    assert (after.dimensions, after.policy_id) == ({"tenant": "acme"}, before.policy_id)


def test_turns_of_a_session_are_sampled_together():
    sample_trace = create_fixed_rate_sampler(0.5)

    outcomes = [
        {sample_trace({"trace_id": f"{n}-{turn}", "run_group_id": "", "session_id": str(n)})[1] for turn in range(8)}
        for n in range(200)
    ]

    assert {len(reasons) for reasons in outcomes} == {1}
    assert 75 < outcomes.count({None}) < 125
