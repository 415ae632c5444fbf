"""Summary report behaviour that the vectors do not cover, or that corrects structured-evaluation."""

import pytest

from streamproc import reports as r
from tests.reports import samples


def make_team(team_id, *statuses, **fields):
    return r.Team(id=team_id, tasks=[r.Task(id="task", status=status) for status in statuses], **fields)


def make_summary(*teams, **fields):
    return r.SummaryReport(project="refunds", teams=teams, **fields)


@pytest.mark.parametrize(
    ("report", "code"),
    [
        (make_summary(), "NOTHING_RAN"),
        (make_summary(make_team("a", "SKIP")), "NOTHING_RAN"),
        (make_summary(make_team("a", "NO-GO", status="GO")), "INCONSISTENT_STATUS"),
        (make_summary(make_team("a", "GO", status="NO-GO")), "INCONSISTENT_STATUS"),
        (make_summary(make_team("a", "GO"), status="NO-GO"), "INCONSISTENT_STATUS"),
    ],
)
def test_empty_or_inconsistent_summary_is_not_go(report, code):
    assert [issue.code for issue in r.lint_summary(report).issues] == [code]
    assert not r.check(report)
    assert not report.finalize().is_go


@pytest.mark.parametrize(
    ("report", "message"),
    [
        (make_summary(make_team("a", "no-go")), r"teams\[0\].tasks\[0\].status: 'no-go' is not one of"),
        (make_summary(make_team("a", "NO-GO"), make_team("a", "GO")), "'a' is used twice"),
        (make_summary(make_team("a", depends_on=["a"])), "cycle: a -> a"),
        (
            make_summary(
                make_team("a", depends_on=["b"]), make_team("b", depends_on=["c"]), make_team("c", depends_on=["a"])
            ),
            "cycle: a -> b -> c -> a",
        ),
    ],
)
def test_invalid_summary_raises_report_error(report, message):
    with pytest.raises(r.ReportError, match=message):
        r.check(report)
    assert not r.lint_summary(report).valid


def test_status_is_recomputed_from_tasks():
    report = make_summary()
    report.add_team(make_team("a", "GO"))
    assert report.status == "GO"
    report.add_team(make_team("b", "NO-GO"))
    assert report.status == "NO-GO"
    report.teams[1].tasks[0].status = "WARN"
    assert report.finalize().status == "WARN"


@pytest.mark.parametrize("failure", [{"error": "crashed"}, {"status": "NO-GO"}])
def test_failed_agent_is_no_go_after_round_trip(failure):
    result = r.AgentResult(agent_id="tester", step_id="qa", tasks=[r.Task(id="unit", status="GO")], **failure)
    report = r.parse_report(r.combine_agents([result], project="refunds").to_json())
    assert str(r.check(report)) == "NO-GO: blocked by qa"
    assert r.lint_summary(report).issues == []


def test_dependency_without_result_warns():
    with pytest.warns(r.ReportWarning, match="'audit', which has no result"):
        r.combine_agents(samples.make_agent_results(), {"release": ["audit"]})


def test_embedded_report_round_trips_without_affecting_status():
    report = make_summary(make_team("a", "GO"))
    report.embed("design", samples.make_rubric_report())
    report = r.parse_report(report.finalize().to_json())
    assert report.embedded(r.RubricReport)["design"].to_dict() == samples.make_rubric_report().to_dict()
    assert report.is_go
