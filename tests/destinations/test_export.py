"""`export_report` and `streamproc report export`."""

import pytest

from streamproc import StreamprocError, reports
from streamproc.destinations import export_report
from tests.support.loopback_server import Response

TRACE_ID, SPAN_ID = "01984f0e7a3b7c2d8e4f5a6b7c8d9e0f", "cd" * 8


@pytest.fixture
def report():
    return reports.RubricReport(
        review_type="support",
        judge=reports.JudgeMetadata.for_model("m1", trace_id=TRACE_ID, span_id=SPAN_ID),
        categories=[
            reports.CategoryResult(category="tone", score="pass", numeric_score=4.5, reasoning="Kind."),
            reports.CategoryResult(category="facts", score="fail", reasoning="Wrong year."),
        ],
    ).finalize()


@pytest.mark.parametrize("to", ["otlp", "langfuse", "phoenix", "opik"])
def test_export_report_sends_to_every_destination(server, report, to):
    assert export_report(report, to, environment=server.env) == len(server.received[to]) == 3


def test_export_command_sends_decision_and_categories(server, report, commands, tmp_path):
    (tmp_path / "report.json").write_text(report.to_json())
    result = commands.run("report", "export", "report.json", "--to", "otlp", env=server.env)
    assert result.stdout == "Sent 3 scores to otlp.\n"
    fields = ("gen_ai.evaluation.name", "gen_ai.evaluation.score.value", "gen_ai.evaluation.score.label")
    assert [tuple(event[field] for field in fields) for event in server.received["otlp"]] == [
        ("support.verdict", report.decision.passed, report.decision.status),
        ("support.tone", 4.5, "pass"),
        ("support.facts", 1, "fail"),
    ]
    assert {(event["trace_id"], event["span_id"]) for event in server.received["otlp"]} == {(TRACE_ID, SPAN_ID)}


def test_export_command_exits_1_with_destination_message(server, report, commands):
    server.overrides["phoenix"] = lambda _: Response(422, b"no such \x1b[2Jproject")
    result = commands.run(
        "report", "export", "-", "--to", "phoenix", env=server.env, stdin=report.to_json(), check=False
    )
    assert result.returncode == 1
    assert "standard input: phoenix rejected 3 of 3 scores (422): no such" in result.stderr
    assert "\x1b" not in result.stderr


def test_export_report_retries_after_outage(server, report):
    responses = iter([Response(503, {}), None])
    server.overrides["opik"] = lambda _: next(responses)
    assert export_report(report, "opik", environment=server.env) == 3


def test_overridden_trace_id_omits_span_id(server, report):
    export_report(report, "langfuse", trace_id="t2", environment=server.env)
    assert {(score["trace_id"], score["observation_id"]) for score in server.received["langfuse"]} == {("t2", None)}


def test_export_report_errors_name_the_cause(server, report):
    def get_error_message(report, to="phoenix", **options):
        with pytest.raises((StreamprocError, reports.ReportError)) as caught:
            export_report(report, to, environment=server.env, **options)
        return str(caught.value)

    assert "32 hex digits" in get_error_message(report, trace_id="t1")
    assert "choose from otlp" in get_error_message(report, "elsewhere")
    assert "names no trace" in get_error_message(report.model_copy(update={"judge": None}))
    assert "only a rubric report" in get_error_message(reports.SummaryReport(project="p"))
    report.categories[0].score = "splendid"
    assert "categories[0].score" in get_error_message(report)
    assert not server.received
