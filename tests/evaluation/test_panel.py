import asyncio

import pytest

from streamproc.evaluation.evaluators.faithfulness import LexicalFaithfulnessEvaluator
from streamproc.evaluation.judge_input import JudgeInput
from streamproc.evaluation.panel import Panel
from streamproc.evaluation.protocol import EvaluationContext
from streamproc.evaluation.result_builder import build_judge_result
from streamproc.evaluation.verdict import Verdict
from streamproc.llm.transport import UsageAccumulator
from tests.support.docs import read_code_blocks
from tests.support.judge_harness import load_policy

CHUNK = "Refunds are accepted for 30 days. See https://example.com/refunds."


@pytest.fixture
def url_evaluator():
    (source,), namespace = read_code_blocks("internals/evaluators.md", "python"), {}
    exec(source, namespace)
    return namespace["UrlEvaluator"]()


def run_panel(panel, response, chunks):
    context = EvaluationContext(load_policy({"judge": {"model": "local"}}).default, None, UsageAccumulator())
    return asyncio.run(panel.run_evaluators(JudgeInput({"response": response}, chunks), context))


@pytest.mark.parametrize(
    ("response", "expected"),
    [
        (CHUNK, Verdict("PASS", [])),
        (CHUNK.replace("https:", "http:"), Verdict("REVIEW", ["unsupported_url"])),
        ("Refunds are accepted for 90 days.", Verdict("FAIL", ["below_threshold:faithfulness"])),
    ],
)
def test_documented_check_overrules_only_a_pass(url_evaluator, response, expected):
    assert run_panel(Panel([LexicalFaithfulnessEvaluator()], [url_evaluator]), response, [CHUNK]).verdict == expected


def test_member_failure_is_recorded_as_unjudged_without_a_score(url_evaluator):
    evaluation = run_panel(Panel([url_evaluator]), CHUNK, [])
    result = build_judge_result(evaluation, str, 100)
    assert (evaluation.verdict, result["mean_faithfulness"]) == (Verdict("UNJUDGED", ["no_context"]), None)
    assert (result["judge"]["model"], result["judge"]["prompt_version"]) == ("urls", "1")
