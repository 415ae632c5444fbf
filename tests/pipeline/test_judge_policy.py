import orjson
import pytest
import yaml

from tests.support.bedrock_stub import BedrockStub, make_varied_scores
from tests.support.judge_harness import load_policy, make_category, make_rubric
from tests.support.judged_pipeline import JudgedPipeline, get_outcomes, make_trace_ids, make_traces
from tests.support.pipeline import read_metric
from tests.support.polling import wait_until

POLICY = {
    "gates": {"forbidden_patterns": ["t0"]},
    "rules": [
        {"name": "tone", "when": {"prompt_version": "v2"}, "rubric": make_rubric(make_category("tone"))},
        {"name": "idle", "when": {"prompt_version": "v3"}, "judge": {"pass_score": 0.9}},
    ],
}


@pytest.mark.apache_kafka
def test_pipeline_matches_file_mode_under_policy_rules(commands, kafka, namespace, tmp_path):
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(POLICY))
    commands.env["STREAMPROC_POLICY"] = str(tmp_path / "policy.yaml")
    sent = [*make_traces(make_trace_ids(10)), *make_traces(make_trace_ids(6, "u"), prompt_version="v2")]
    with BedrockStub(respond=make_varied_scores) as stub, JudgedPipeline(commands, kafka, namespace, stub) as pipeline:
        pipeline.send_records(sent)
        worker = pipeline.start_worker("gate", "judge")
        decisions = pipeline.wait_for_decisions(len(sent))
        ids = [policy.id for policy in load_policy(POLICY).all]
        wait_until(
            lambda: (
                [read_metric(worker, "streamproc_policy_traces_total", policy_id=entry) for entry in ids] == [10, 6, 0]
            ),
            "the traces of each policy to be counted",
        )
        lines = commands.run("evaluate", "-", stdin="\n".join(orjson.dumps(trace).decode() for trace in sent)).stdout
    assert get_outcomes(decisions) == get_outcomes(map(orjson.loads, lines.splitlines()))
    assert get_outcomes(decisions)["t0"] == ("FAIL", "gate_failed:FORBIDDEN_PATTERN")
    assert sum("mean_tone" in decision.get("judge_result", {}) for decision in decisions) == 6
