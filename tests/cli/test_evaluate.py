import json
import os
import pty
import signal
import subprocess
import termios

import orjson
import pytest

from streamproc import Decision, Evaluator, StreamprocError, reports
from tests.support.bedrock_stub import HANG, Error, get_prompt, make_scores
from tests.support.otlp import CAPTURES
from tests.support.processes import STREAMPROC
from tests.support.traces import make_trace


def parse_json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def make_numbered_traces(count, **fields):
    return [make_trace(trace_id=f"t{n}", final_response=f"Answer {n}.") | fields for n in range(count)]


def test_evaluate_writes_decisions_in_order_with_summary(cli, stub, write_traces):
    traces = [
        *make_numbered_traces(3),
        make_trace(trace_id="slow", total_latency_ms=10_001),
        make_numbered_traces(1)[0],
    ]
    result = cli("evaluate", write_traces(traces))
    decisions = [Decision.model_validate(line) for line in parse_json_lines(result)]
    assert [(record.trace_id, record.overall_status) for record in decisions] == [
        *[("t0", "PASS"), ("t1", "PASS"), ("t2", "PASS"), ("slow", "FAIL"), ("t0", "PASS")]
    ]
    assert stub.stats["calls"] == 9  # no calls for the gate failure or the duplicate
    assert result.stderr.startswith("5 traces: 4 PASS, 1 FAIL, 0 REVIEW, 0 UNJUDGED\n")
    assert "1  gate_failed:LATENCY_SLA" in result.stderr


def test_bad_record_is_skipped_with_exit_code_2(commands):
    first, second = map(json.dumps, make_numbered_traces(2))
    result = commands.run("evaluate", "--judge", "local", "-", stdin=f"{first}\n{{}}\n{second}", check=False)
    assert (result.returncode, len(parse_json_lines(result))) == (2, 2)
    assert result.stderr.startswith("<stdin>:2: schema validation failed")
    assert result.stderr.endswith("1 bad record skipped\n")


@pytest.mark.parametrize(
    ("bad_count", "options", "printed_count"), [(10, [], 10), (500, [], 10), (500, ["--all-errors"], 500)]
)
def test_bad_record_messages_are_limited_but_all_counted(cli, write_traces, bad_count, options, printed_count):
    path = write_traces([*[{}] * bad_count, make_trace()])
    result = cli("evaluate", "--judge", "local", *options, path, check=False)
    assert (result.returncode, len(parse_json_lines(result))) == (2, 1)
    assert result.stderr.count("schema validation failed") == printed_count
    assert result.stderr.count("--all-errors") == (printed_count < bad_count)
    assert result.stderr.endswith(f"{bad_count} bad records skipped\n")


def test_bad_record_count_is_printed_after_judge_error(cli, stub, write_traces):
    stub.respond = lambda body: Error("AccessDeniedException")
    result = cli("evaluate", write_traces([*[{}] * 30, make_trace()]), check=False)
    assert "30 bad records skipped" in result.stderr
    assert "AccessDeniedException" in result.stderr.splitlines()[-1]


def test_invalid_judge_error_names_its_source(cli, write_traces):
    path = write_traces([make_trace()])
    by_option = cli("evaluate", "--judge", "lokal", path, check=False)
    by_variable = cli("evaluate", path, env={"STREAMPROC_JUDGE": "lokal"}, check=False)
    assert by_option.returncode == by_variable.returncode == 2
    assert by_option.stderr == "streamproc: --judge: should be bedrock:MODEL, openai:MODEL or local\n"
    assert by_variable.stderr.startswith("streamproc: STREAMPROC_JUDGE: should be")
    with pytest.raises(StreamprocError, match=r"^judge: should be"):
        Evaluator(judge="lokal")


def test_otlp_files_are_evaluated(cli):
    files = CAPTURES / "otel-genai-langchain-timeout.pb", CAPTURES / "otel-openai-v2-refund.json"
    timeout, refund = parse_json_lines(cli("evaluate", "--judge", "local", *files))
    assert "gate_failed:TOOL_TIMEOUT" in timeout["reasons"]
    assert refund["judge_result"]["judge"]["provider"] == "local"


def test_unparseable_reply_leaves_only_that_trace_unjudged(cli, stub, write_traces):
    stub.respond = lambda body: "No idea." if "Answer 2." in get_prompt(body) else make_scores(body)
    statuses = [
        record["overall_status"] for record in parse_json_lines(cli("evaluate", write_traces(make_numbered_traces(4))))
    ]
    assert statuses == ["PASS", "PASS", "UNJUDGED", "PASS"]


def test_judge_configuration_error_stops_evaluation(cli, stub, write_traces):
    stub.respond = lambda body: Error("AccessDeniedException")
    result = cli("evaluate", write_traces([make_trace(final_response=""), *make_numbered_traces(500)]), check=False)
    assert (result.returncode, len(parse_json_lines(result))) == (2, 1)
    assert result.stderr.startswith("stopped after 1 trace")
    assert "AccessDeniedException" in result.stderr.splitlines()[-1]
    assert stub.stats["calls"] < 200


def test_sigint_keeps_billed_decisions_and_cancels_calls(commands, stub, write_traces):
    stub.respond = lambda body: HANG if "Answer 1." in get_prompt(body) else make_scores(body)
    process = commands.start(
        "evaluate", write_traces(make_numbered_traces(2)), env={"STREAMPROC_JUDGE_TIMEOUT_S": "3600"}
    )
    process.wait_until(lambda: '"t0"' in process.output and stub.stats["calls"] > 3)
    process.send_signal(signal.SIGINT)
    assert process.wait(60) == 130
    assert "Traceback" not in process.output


def test_judge_cost_stays_within_daily_budget(cli, stub, write_traces):
    result = cli("evaluate", write_traces(make_numbered_traces(30)), env={"STREAMPROC_JUDGE_DAILY_BUDGET_USD": "0.02"})
    decisions = parse_json_lines(result)
    assert {(record["overall_status"], *record["reasons"]) for record in decisions} == {
        ("PASS",),
        ("UNJUDGED", "budget_spent"),
    }
    assert sum(record["judge_result"]["judge"]["cost_usd"] for record in decisions if "judge_result" in record) <= 0.02


def test_dry_run_forecasts_usage_without_calls(cli, stub, write_traces, sample):
    path = write_traces(sample[:40])
    (forecast,) = parse_json_lines(cli("evaluate", "--dry-run", path))
    assert not stub.requests
    cli("evaluate", path)
    assert forecast["traces"] == 40
    assert forecast["calls"] == 3 * forecast["judged"] == stub.stats["calls"]
    assert forecast["input_tokens"] == pytest.approx(stub.stats["input_tokens"], rel=0.3)


@pytest.mark.parametrize(
    ("name", "option"),
    [("flex_tier", "service_tier: flex"), ("early_stopping", "samples: 2"), ("one_sample", "samples: 1")],
)
def test_dry_run_saving_equals_the_difference_of_two_dry_runs(cli, write_traces, sample, tmp_path, name, option):
    path, policy = write_traces(sample[:10]), tmp_path / "policy.yaml"
    policy.write_text(f"judge: {{{option}}}")
    result = cli("evaluate", "--dry-run", path)
    (before,), (after,) = (
        parse_json_lines(result),
        parse_json_lines(cli("evaluate", "--dry-run", path, "--policy", policy)),
    )
    cost_usd = pytest.approx(before["cost_usd"] - after["cost_usd"], abs=2e-6)
    assert before["savings"][name] == {"calls": before["calls"] - after["calls"], "cost_usd": cost_usd}
    assert after["cost_usd"] < before["cost_usd"]
    assert name not in after["savings"]
    assert "(50%), if the model has that tier" in result.stderr


def test_report_option_writes_rubric_reports(cli, stub, write_traces, rubric):
    path = write_traces([make_trace(), make_trace(final_response="")])
    result = cli("evaluate", path, "--rubric", rubric, "--report", "rubric")
    passed, failed = map(reports.RubricReport.from_dict, parse_json_lines(result))
    assert (passed.decision.status, failed.decision.status) == ("pass", "fail")
    assert "clarity" in [result.category for result in passed.categories]


def test_report_option_writes_claims_reports(cli, stub, write_traces, tmp_path):
    path = write_traces([make_trace(), make_trace(final_response="")])
    assert "claims: true" in cli("evaluate", path, "--report", "claims", check=False).stderr
    claims = {"claims": [{"number": 1, "quote": "Refunds are accepted for 30 days.", "verdict": "supported"}]}
    stub.respond = lambda body: claims if "claim 1" in get_prompt(body) else make_scores(body)
    (tmp_path / "policy.yaml").write_text("judge: {claims: true}")
    result = cli("evaluate", path, "--report", "claims", "--policy", "policy.yaml")
    (report,) = map(reports.ClaimsReport.from_dict, parse_json_lines(result))
    assert [claim.verdict for claim in report.claims] == ["verified"]
    assert "no report for 1 trace" in result.stderr


def test_documents_are_graded_against_a_rubric_set(commands, stub, rubric, tmp_path):
    stub.respond = lambda body: make_scores(body, 0.1 if "frobnicate" in get_prompt(body) else 0.9)
    (tmp_path / "plain.md").write_text("Press the green button.", "utf-8-sig")
    result = commands.run("evaluate", "--documents", "plain.md", "-", "--rubric", rubric, stdin="Just frobnicate.")
    assert [record["decision"]["status"] for record in parse_json_lines(result)] == ["pass", "fail"]
    assert result.stderr.startswith("plain.md: PASS\n")
    assert "Press the green button." in str(stub.requests)


def test_non_utf8_document_is_rejected(cli, stub, rubric, tmp_path):
    (tmp_path / "plan.docx").write_bytes(b"PK\x03\x04\xff")
    result = cli("evaluate", "--documents", "plan.docx", "--rubric", rubric, check=False)
    assert (result.returncode, stub.requests) == (2, [])
    assert "plan.docx is not UTF-8 text" in result.stderr


def test_pairwise_compares_versions_per_run_group(cli, stub, write_traces):
    stub.respond = lambda body: {
        "reasoning": "It is the new one.",
        "better": "first" if get_prompt(body).index("New.") < get_prompt(body).index("Old.") else "second",
    }
    answers = {"v1": "Old.", "v2": "New."}
    path = write_traces(
        make_trace(trace_id=group + version, run_group_id=group, prompt_version=version, final_response=answer)
        for group in "ab"
        for version, answer in answers.items()
    )
    result = cli("evaluate", path, "--pairwise", "v1", "v2")
    assert [(pair["id"], pair["winner"]) for pair in parse_json_lines(result)] == [("a", "B"), ("b", "B")]
    assert result.stderr.startswith("2 pairs: v1 (A) wins 0, v2 (B) wins 2, 0 tied, 0 uncertain\njudge cost: $")
    assert stub.stats["calls"] == 4
    assert "no run group has" in cli("evaluate", path, "--pairwise", "v1", "v3", check=False).stderr


def test_progress_bar_is_written_to_terminal(stub, write_traces):
    stub.delay_s = 0.6  # the bar waits half a second
    master_fd, terminal_fd = pty.openpty()
    termios.tcsetwinsize(terminal_fd, (24, 80))
    result = subprocess.run(
        [*STREAMPROC, "evaluate", write_traces(make_numbered_traces(2))], stdout=subprocess.PIPE, stderr=terminal_fd
    )
    output = os.read(master_fd, 65536)
    for descriptor in master_fd, terminal_fd:
        os.close(descriptor)
    assert b"100%|" in output
    assert [orjson.loads(line)["trace_id"] for line in result.stdout.splitlines()] == ["t0", "t1"]


@pytest.mark.parametrize("content", [b"", b"\n \n", b"[]"])
def test_input_without_traces_exits_with_code_2(cli, write_traces, content):
    empty_path = write_traces([content], "empty.jsonl")
    result = cli("evaluate", "--judge", "local", empty_path, check=False)
    assert (result.returncode, f"{empty_path}: the file holds no trace" in result.stderr) == (2, True)
    assert "holds no trace" in cli("evaluate", "--judge", "local", empty_path, write_traces([make_trace()])).stderr


def test_evaluate_judges_chat_log_and_counts_ignored_fields(cli, stub, write_traces):
    messages = [{"role": "user", "content": "When?"}, {"role": "assistant", "content": "At nine."}]
    result = cli("evaluate", write_traces([{"messages": messages}, make_trace(error=False), make_trace(error=0)]))
    assert [decision["overall_status"] for decision in parse_json_lines(result)] == ["PASS"] * 3
    assert parse_json_lines(result)[0]["excerpt"] == {"question": "When?", "response": "At nine.", "context": []}
    assert "`error` was ignored in 2 traces" in result.stderr
