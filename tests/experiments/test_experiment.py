import asyncio
import json
import os
import signal
import sys
import threading
import time
from collections import Counter

import pytest
from markdown_it import MarkdownIt

from streamproc import Experiment, StreamprocError, insights
from streamproc.core.aggregation.run_group import create_group
from streamproc.settings import load_settings
from streamproc.store import InvalidQuery, open_store
from streamproc.store.experiments import ExperimentRepository
from tests.support.bedrock_stub import Error
from tests.support.traces import make_trace

SUITE = insights.Scope(application="experiment:shop")


def make_cases(count):
    return [{"case_id": f"case-{index}", "user_input": f"Question {index}?"} for index in range(count)]


def make_experiment(cases=10, version="v1", **options):
    return Experiment(make_cases(cases) if isinstance(cases, int) else cases, version, suite="shop", **options)


def answer_correctly(case):
    return f"The answer to {case['case_id']}."


def answer_wrongly(case):
    return f"A WRONG answer to {case['case_id']}."


def count_traces(store, scope=SUITE):
    return {row.prompt_version: row.traces for row in insights.stats(store, scope, "prompt").rows}


def test_a_regression_is_no_go_and_the_report_has_both_answers(judge):
    make_experiment(20).run(answer_correctly)
    result = make_experiment(20, "v2").run(
        lambda case: (answer_wrongly if case["case_id"] >= "case-17" else answer_correctly)(case), baseline="v1"
    )
    assert (result.comparison.outcome, result.comparison.inputs.regressed_count) == ("NO-GO", 11)
    entry = result.render_markdown().partition("### `case-17`")[2].partition("###")[0]
    for text in ("Question 17?", "The answer to case-17.", "It holds.", "A WRONG answer to case-17.", "It is false."):
        assert text in entry
    assert "case-16" not in result.render_markdown()
    fixed = make_experiment(20, "v3").run(answer_correctly, baseline="v2")
    assert (fixed.comparison.outcome, fixed.failures) == ("GO", [])
    assert "## Improved (11)" in fixed.render_markdown()


def test_the_report_renders_users_text_as_code_and_fits_a_comment(judge):
    text = "WRONG ``` \n````\n# title\n<img src=x> [link](http://127.0.0.1) @someone \x1b[0m" + " word" * 300
    cases = [{"case_id": f"`{index}` <b>|", "user_input": text} for index in range(40)]
    make_experiment(cases, "<i>`v1").run(answer_correctly)

    def raise_text(case):
        raise ValueError(text)

    report = make_experiment(cases, "*v2*").run(raise_text, baseline="<i>`v1").render_markdown()
    tokens = MarkdownIt("commonmark").parse(report)
    inline_tokens = [child for token in tokens for child in token.children or ()]
    assert {token.type for token in inline_tokens} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert not any(word in token.content for token in inline_tokens if token.type == "text" for word in ("@", "title"))
    assert "html_block" not in {token.type for token in tokens}
    assert "\x1b" not in report
    assert len(report) < 65_536
    assert "more cases are omitted" in report


@pytest.mark.parametrize("is_async", [False, True])
def test_a_target_that_raises_hangs_or_returns_nonsense_fails_only_that_case(judge, is_async):
    release, cycle = threading.Event(), []
    cycle.append(cycle)
    behaviors = {
        "raise": (lambda: {}["bob@example.com"], "KeyError: '[EMAIL"),
        "exit": (lambda: sys.exit(3), "SystemExit: 3"),
        "hang": (release.wait, "TimeoutError: the target did not return within 1 s"),  # blocks an event loop too
        "none": (lambda: None, "must return a string or a dict, not NoneType"),
        "list": (lambda: ["a"], "not list"),
        "keys": (lambda: {"answer": "a"}, "has no `final_response`"),
        "type": (lambda: {"final_response": 7}, "$.final_response must be string"),
        "field": (lambda: {"final_response": "a", "tools": 7}, "`tools` does not match"),
        "cycle": (lambda: {"final_response": "a", "extra": cycle}, "cannot be written as JSON"),
        "huge": (lambda: "a" * 5_000_000, "the limit is 4,194,304"),
    }

    def call_plain(case):
        return behaviors[case["case_id"]][0]() if case["case_id"] in behaviors else answer_correctly(case)

    async def call_async(case):
        await asyncio.sleep(0.05 if case["case_id"] in behaviors else 0.2)
        return call_plain(case)

    cases = [{"case_id": name, "user_input": name} for name in behaviors] + make_cases(10)
    try:
        result = make_experiment(cases, timeout_s=1).run(call_async if is_async else call_plain)
    finally:
        release.set()
    assert [run.case_id for run in result.failures] == list(behaviors)
    for run in result.failures:
        assert "gate_failed:RUN_ERROR" in run.reasons
        assert behaviors[run.case_id][1] in run.explanations[0]


def test_the_command_exits_although_a_call_hangs_in_a_thread_pool(judge, commands, tmp_path):

    (tmp_path / "suite.csv").write_text("question\nIs it late?\n")
    (tmp_path / "hanging.py").write_text(
        "import asyncio, time\nasync def answer(case):\n    print('log')\n    await asyncio.to_thread(time.sleep, 999)"
    )
    options = "--target", "hanging:answer", "--prompt-version", "v1", "--timeout", "0.5", "--json"
    output = commands.run("experiment", tmp_path / "suite.csv", *options).stdout
    assert json.loads(output)["runs"][0]["explanations"][0].startswith("TimeoutError")


@pytest.mark.parametrize("is_async", [False, True])
def test_calls_overlap_up_to_the_concurrency(is_async):
    barrier, async_barrier, counts = threading.Barrier(8), asyncio.Barrier(8), Counter()

    def call_plain(case):
        counts[threading.get_ident()] = 1
        counts["peak"] = max(counts["peak"], counts.total() - counts["peak"])
        barrier.wait(60)
        del counts[threading.get_ident()]
        return "Done."

    async def call_async(case):
        counts["active"] += 1
        counts["peak"] = max(counts["peak"], counts["active"])
        await async_barrier.wait()
        counts["active"] -= 1
        return "Done."

    result = make_experiment(24, concurrency=8, gates_only=True).run(call_async if is_async else call_plain)
    assert (result.failures, counts["peak"]) == ([], 8)


def test_a_returned_chat_log_supplies_the_tool_calls():
    call = {"id": "1", "function": {"name": "get_order", "arguments": '{"id": 7}'}}
    messages = [{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": "Shipped."}]
    cases = [
        {
            "case_id": order_id,
            "user_input": "?",
            "expected_tool_calls": [{"name": "get_order", "input": {"id": order_id}}],
        }
        for order_id in (7, 8)
    ]
    runs = make_experiment(cases, gates_only=True).run(lambda case: {"messages": messages}).runs
    assert [(run.response, run.reasons) for run in runs] == [
        ("Shipped.", []),
        ("Shipped.", ["gate_failed:EXPECTED_TOOL_CALLS"]),
    ]


def test_a_resume_after_an_interrupt_pays_for_nothing_twice(judge, store):
    calls = Counter()

    def interrupt_once(case):
        calls[case["case_id"]] += 1
        if case["case_id"] == "case-12":
            os.kill(os.getpid(), signal.SIGINT)
        time.sleep(0.3 if case["case_id"] >= "case-12" and len(case["case_id"]) == 7 else 0)
        return answer_correctly(case)

    judge.delay_s = 0.1
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            make_experiment(24, concurrency=4).run(interrupt_once)
    finally:
        signal.signal(signal.SIGINT, previous_handler)
    assert 12 < len(calls) < 24
    assert count_traces(store) == {}
    assert make_experiment(24, resume=True).estimate().calls == 24 - len(judge.requests)
    for _ in range(2):  # the second reads the store, because the first has deleted the checkpoint
        assert make_experiment(24, resume=True).run(interrupt_once).failures == []
        assert (len(calls), calls.total(), len(judge.requests)) == (24, 24, 24)
    assert count_traces(store) == {"v1": 24}
    edited_cases = [*make_cases(23), {"case_id": "case-23", "user_input": "Edited?"}]
    make_experiment(edited_cases, resume=True).run(interrupt_once)
    assert (calls.total(), calls["case-23"], count_traces(store)) == (25, 2, {"v1": 24})


def test_a_resume_after_a_judge_failure_reuses_the_responses(judge):
    calls, respond = Counter(), judge.respond

    def count_calls(case):
        calls[case["case_id"]] += 1
        return answer_correctly(case)

    judge.respond = lambda body: Error("AccessDeniedException")
    with pytest.raises(StreamprocError):
        make_experiment().run(count_calls)
    judge.respond = respond
    assert make_experiment(resume=True).run(count_calls).failures == []
    assert calls.total() == 10


@pytest.mark.parametrize("backend", ["sqlite", "dynamodb"])
def test_running_a_version_again_replaces_its_runs(judge, backend, request, monkeypatch, namespace):
    if backend == "dynamodb":
        monkeypatch.setenv("AWS_ENDPOINT_URL_DYNAMODB", request.getfixturevalue("dynamodb"))
        monkeypatch.setenv("STREAMPROC_STORE", f"dynamodb://{namespace}decisions")
    with open_store(load_settings().store) as store:
        store.setup()
        make_experiment(6).run(answer_correctly)
        make_experiment(6, "v2", runs=3).run(answer_wrongly)
        assert count_traces(store) == {"v1": 6, "v2": 18}
        comparison = make_experiment(4, "v2").run(answer_correctly, baseline="v1").comparison
        assert count_traces(store) == {"v1": 6, "v2": 4}
        assert (comparison.inputs.compared, comparison.inputs.baseline_only, comparison.change.value) == (4, 2, 0)
        assert Counter(decision["overall_status"] for decision in insights.all_decisions(store, SUITE)) == {"PASS": 10}


def test_an_interrupted_replacement_is_completed_by_the_next(store, monkeypatch):
    make_experiment(6, gates_only=True).run(answer_correctly)
    with monkeypatch.context() as patch:
        patch.setattr(ExperimentRepository, "expire_decisions", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            make_experiment(4, gates_only=True).run(answer_correctly)
    make_experiment(4, gates_only=True, resume=True).run(lambda case: None)
    assert count_traces(store) == {"v1": 4}
    assert insights.stats(store, SUITE, "prompt").rows[0].crashed == 0


def test_runs_stay_out_of_live_queries_and_paired_compare_reads_them(judge, store, cli, write_traces, monkeypatch):
    now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    traces = [make_trace(trace_id=version, prompt_version=version, timestamp=now) for version in ("v1", "v2")]
    cli("evaluate", "--save", write_traces(traces), env={"STREAMPROC_ARCHIVE": "off"})
    queries = (insights.drift, insights.stats, insights.list_decisions, insights.review_queue)
    before = [query(store) for query in queries]
    monkeypatch.setenv("STREAMPROC_JUDGE_SAMPLE_RATE", "0.01")  # for live traffic only
    make_experiment().run(answer_correctly)
    policy_id = make_experiment(10, "v2").run(answer_wrongly, baseline="v1").comparison.policy_id
    assert [query(store) for query in queries] == before
    # A live `groups` role knows nothing of the experiment, and overwrites a group with the same id.
    group = create_group("case-0", policy_id) | {"sequence": 2**50, "updated_at": now}
    store.aggregates.put_run_groups([(group, json.dumps(group).encode())])
    comparison = json.loads(cli("compare", "v1", "v2", "--paired", "--json", check=False).stdout)
    assert (comparison["outcome"], comparison["inputs"]["regressed_count"]) == ("NO-GO", 10)
    assert insights.compare(store, "v1", "v2").candidate.figures.traces == 1
    for version in ("v1", "v2"):
        Experiment(make_cases(1), version, suite="other").run(answer_correctly)
    with pytest.raises(InvalidQuery, match="'experiment:other', 'experiment:shop' with --application"):
        insights.compare(store, "v1", "v2", paired=True)


def test_all_runs_use_the_rule_of_the_application(tmp_path):
    policy = tmp_path / "rules.yaml"
    policy.write_text(
        "rules: [{name: strict, when: {application: shop}, sample_rate: 0.1, gates: {no_tool_error: true}}]"
    )
    call = {"name": "pay", "latency_ms": 1, "timed_out": False, "error": "refused"}
    for application, expected_count in (("shop", 10), ("", 0)):
        experiment = make_experiment(policy=policy, application=application, gates_only=True)
        result = experiment.run(lambda case: {"final_response": "Paid.", "tool_call_traces": [call]})
        assert len(result.failures) == expected_count


def test_an_incomparable_baseline_is_refused_before_any_call(judge):
    make_experiment(gates_only=True).run(answer_correctly)
    for options, message in (({}, "ran with gates only"), ({"judge": "local"}, "ran under another policy")):
        with pytest.raises(StreamprocError, match=message):
            make_experiment(version="v2", **options).run(answer_correctly, baseline="v1")
    assert judge.requests == []


def test_a_dry_run_prices_every_run_and_calls_nothing(judge, cli, write_traces, tmp_path):
    path = write_traces([case | {"expected_tool_calls": ["search"]} for case in make_cases(5)])
    output = cli("experiment", path, "--target", "absent:answer", "--prompt-version", "v1", "--runs", 2, "--dry-run")
    forecast = json.loads(output.stdout)
    assert (forecast["calls"], judge.requests, (tmp_path / "store.db").exists()) == (10, [], False)
    assert forecast["cost_usd"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--target", "json"], "MODULE:FUNCTION"),
        (["--target", "absent:answer"], "No module named 'absent'"),
        (["--target", "json:absent"], "has no attribute 'absent'"),
        (["--target", "json:__name__"], "must be a function, not str"),
        (["--baseline", "v0"], "the baseline 'v0' of the suite 'traces' has no runs"),
        (["--runs", "0"], "runs must be in [1, 100]"),
        (["--timeout", "nan"], "the timeout must be in"),
        (["--report", "absent/report.md"], "existing directory"),
    ],
)
def test_an_invalid_option_is_reported_before_any_call(judge, cli, write_traces, options, message, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    path = write_traces(make_cases(1))
    output = cli("experiment", path, "--target", "json:dumps", "--prompt-version", "v1", *options, check=False)
    assert (output.returncode, judge.requests) == (2, [])
    assert message in output.stderr
