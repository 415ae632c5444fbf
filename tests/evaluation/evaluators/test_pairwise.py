import orjson
import pytest

from streamproc.common.errors import StreamprocError
from streamproc.evaluation.evaluators.pairwise import pair_traces
from tests.support.bedrock_stub import get_prompt
from tests.support.judge_harness import run_judge
from tests.support.traces import make_trace

A = make_trace(trace_id="a", final_response="Ninety days, ada@example.com.")
B = make_trace(trace_id="b", final_response="Thirty days.")


def make_preference(better):
    return {"better": better, "reasoning": "Scripted."}


@pytest.mark.parametrize(
    ("responses", "winner", "reasons"),
    [
        (("first", "second"), "A", []),
        (("second", "first"), "B", []),
        (("first", "tie"), "tie", []),
        (("first", "first"), "uncertain", ["order_changed_winner"]),
        (("first", "both", ["first"], None), "uncertain", ["judge_reply_invalid"]),
    ],
)
def test_winner_must_win_in_both_orders(harness, responses, winner, reasons):
    harness.bedrock.enqueue_responses(*map(make_preference, responses))
    comparison = run_judge(harness.judge.compare_traces, A, B)
    assert (comparison.winner, comparison.metadata["reasons"]) == (winner, reasons)
    firsts = [orjson.loads(get_prompt(request))["first response"] for request in harness.bedrock.requests[:2]]
    assert firsts == [comparison.output_a, comparison.output_b] == ["Ninety days, [EMAIL_1].", "Thirty days."]


def test_panel_disagreement_returns_uncertain(harness):
    harness.bedrock.enqueue_responses(make_preference("first"), make_preference("second"))
    harness.openai.enqueue_responses(make_preference("second"), make_preference("first"))
    comparison = run_judge(
        harness.use_policy({"judge": {"panel": ["bedrock:one", "openai:two"]}}).judge.compare_traces, A, B
    )
    assert (comparison.winner, comparison.metadata["reasons"]) == ("uncertain", ["panel_disagreement"])


def test_identical_responses_tie_without_a_call(harness):
    assert (run_judge(harness.judge.compare_traces, A, A).winner, harness.bedrock.requests) == ("tie", [])


def test_compare_rejects_local_judge(harness):
    with pytest.raises(StreamprocError, match="cannot compare"):
        run_judge(harness.use_policy({"judge": {"model": "local"}}).judge.compare_traces, A, B)


def test_pair_traces_pairs_runs_within_group():
    rows = ["1 v1 g", "1 v1 g", "2 v1 g", "3 v2 h", "4 v3 g", "5 v2 g", "6 v2 g", "7 v1 ", "8 v2 ", "9 v2 g"]
    traces = [dict(zip(("trace_id", "prompt_version", "run_group_id"), row.split(" "), strict=True)) for row in rows]
    assert [(a["trace_id"], b["trace_id"]) for a, b in pair_traces(traces, "v1", "v2")] == [("1", "5"), ("2", "6")]
