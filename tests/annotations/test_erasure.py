import orjson

from streamproc import insights
from tests.support.stores import make_decisions, save_decisions, submit_test_review
from tests.support.traces import make_decision

SECRET = "Zanzibar"


def test_erase_removes_all_text_and_preserves_statistics(store, tmp_path):
    judged = make_decision("REVIEW", trace_id="t", final_response=SECRET) | {"foreign": SECRET}
    judged["judge_result"]["iterations"][0]["reasoning"] = SECRET
    judged["judge_result"]["claims"] = [{"claim": SECRET, "verdict": "supported", "quote": SECRET}]
    tools = [{"name": SECRET, "latency_ms": 1, "timed_out": True}]
    gated = make_decision(trace_id="t", tool_call_traces=tools) | {"policy_id": "other"}
    save_decisions(store, [judged, gated, *make_decisions(40, "REVIEW", "kept")])
    save_decisions(store, [submit_test_review(store, "t", "PASS", note=SECRET, policy_id=judged["policy_id"])])
    assert all(SECRET in str(decision) for decision in store.decisions.get_history("t"))
    before = insights.stats(store), insights.calibrate(store)

    assert insights.erase(store, ["t", "kept-0", "absent"]) == {"t": 3, "kept-0": 1, "absent": 0}

    assert SECRET.encode() not in orjson.dumps(store.decisions.get_history("t"))
    assert not any(SECRET.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert (insights.stats(store), insights.calibrate(store)) == before
    assert [decision.overall_status for decision in insights.trace_history(store, "t").current] == ["PASS", "FAIL"]
    queue = insights.review_queue(store).decisions
    assert len(queue) == 39
    assert all(decision.response for decision in queue)
