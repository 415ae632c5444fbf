import csv
import io
import json

import pytest

from streamproc import reports
from streamproc.store import StoreUnavailable
from tests.support.stores import make_decisions, save_decisions
from tests.support.traces import make_decision

MARKUP = "\x1b[2J<b>|@all\u202e"


def test_stats_prints_rates_with_control_characters_escaped(run_command, sqlite_store):
    assert run_command("stats").startswith("No traces match")
    save_decisions(
        sqlite_store,
        make_decisions(9)
        + make_decisions(1, total_latency_ms=99_000)
        + make_decisions(2, "UNJUDGED", prompt_version=MARKUP + "版"),
    )
    output = run_command("stats")
    assert "90.0%" in output
    assert "gate_failed:LATENCY_SLA" in output
    assert "2026-08-04T10:00" in run_command("stats", "--every", "hour", "--by", "policy")
    for text in (output, run_command("stats", "--json"), run_command("stats", "--every", "day")):
        assert text.replace("\n", "").isprintable()
    [row] = json.loads(run_command("stats", "--json", "--prompt", "v1.0", "--since", "2026-08-04"))["rows"]
    assert (row["traces"], row["pass_rate"]["value"]) == (10, 0.9)


def test_stats_lists_stored_values_when_nothing_matches(run_command, sqlite_store):
    assert "evaluate --save" in run_command("stats", "--prompt", "nope")
    save_decisions(sqlite_store, make_decisions(1) + make_decisions(1, prompt_version=MARKUP))
    for options in ([], ["--every", "day"]):
        output = run_command("stats", "--prompt", "nope", *options)
        assert output.startswith("No traces match. The store has the prompt versions ")
        assert "'v1.0'" in output
        assert output.rstrip().isprintable()
    assert "the model versions 'gpt-4-0613'." in run_command("stats", "--prompt", "v1.0", "--model", "nope")
    assert "from 2026-08-04 to 2026-08-04" in run_command("stats", "--prompt", "v1.0", "--until", "2020-01-01")
    assert json.loads(run_command("stats", "--prompt", "nope", "--json")) == {"rows": [], "policies": {}}
    save_decisions(
        sqlite_store, [decision for n in range(25) for decision in make_decisions(1, prompt_version=f"p{n}")]
    )
    assert run_command("stats", "--prompt", "nope").endswith(" more.\n")


def test_compare_exit_code_and_reports_match_outcome(run_command, sqlite_store, tmp_path):
    save_decisions(
        sqlite_store, make_decisions(200, prompt_version="good") + make_decisions(200, "FAIL", prompt_version=MARKUP)
    )
    assert "\nGO: " in run_command("compare", MARKUP, "good")
    assert "NOT ENOUGH DATA" in run_command("compare", "good", "later", code=3)
    assert "same version" in run_command("compare", "good", "good", code=2)
    assert json.loads(run_command("compare", "good", MARKUP, "--json", "--tolerance", "5", code=1))["tolerance"] == 0.05
    output = run_command("compare", "good", MARKUP, "--report", "r.md", "--report", "r.json", code=1)
    markdown = (tmp_path / "r.md").read_text()
    assert "NO-GO" in markdown
    assert "\x1b" not in output + markdown
    assert "<b>" not in markdown
    assert not reports.load_report(tmp_path / "r.json").is_go


def test_export_writes_json_lines_and_escapes_csv_formulas(run_command, sqlite_store, tmp_path):
    texts = ["=1+1", " @SUM(A1)", "\t-2", "\r+3", 'é,"x";=1\nz', "\x1b[2J"]
    decisions = [make_decision(trace_id=f"={n}", final_response=text) for n, text in enumerate(texts)]
    save_decisions(sqlite_store, decisions + make_decisions(2, "UNJUDGED"))
    lines = map(json.loads, run_command("export", "--status", "pass").splitlines())
    assert sorted(lines, key=lambda decision: decision["trace_id"]) == decisions
    run_command("export", "-o", "out.csv")
    rows = csv.DictReader(io.StringIO((tmp_path / "out.csv").read_bytes().decode("utf-8-sig"), newline=""))
    responses = {row["trace_id"]: row["response"] for row in rows}
    assert len(responses) == 8
    expected = ["'=1+1", "' @SUM(A1)", "'\t-2", "\\r+3", 'é,"x";=1\nz', "\\x1b[2J"]
    assert [responses[f"'={n}"] for n in range(6)] == expected


def test_failed_export_preserves_existing_file(run_command, sqlite_store, tmp_path, monkeypatch):
    def fail_midway(*_, **__):
        yield make_decision()
        raise StoreUnavailable("the store is unavailable")

    (tmp_path / "out.jsonl").write_text("earlier")
    monkeypatch.setattr("streamproc.cli.commands.export.all_decisions", fail_midway)
    assert "unavailable" in run_command("export", "-o", "out.jsonl", code=2)
    assert [path.read_text() for path in tmp_path.glob("out*")] == ["earlier"]


def test_erase_reports_unknown_id_and_erases_others(run_command, sqlite_store):
    save_decisions(sqlite_store, make_decisions(1, prefix="t"))
    assert "no decision is stored for 'typo'" in run_command("erase", "typo", "t-0", code=2)
    assert "excerpt" not in sqlite_store.decisions.get_history("t-0")[0]
    assert json.loads(run_command("erase", "--json", "t-0")) == {"t-0": 1}


def test_calibrate_accepts_bom_crlf_and_array_labels(run_command, sqlite_store, tmp_path):
    save_decisions(sqlite_store, make_decisions(3, prefix="t"))
    assert "No trace has been reviewed" in run_command("calibrate", code=3)
    labels = [{"trace_id": "t-0", "faithful": True}, {"trace_id": "t-1", "status": "fail"}]
    for text in ("\ufeff" + "\r\n\r\n".join(map(json.dumps, labels * 2)), json.dumps(labels, indent=2)):
        (tmp_path / "labels").write_text(text)
        assert json.loads(run_command("calibrate", "labels", "--json"))["confusion"]["PASS"] == {"PASS": 1, "FAIL": 1}
    assert "Agreement on PASS and FAIL       50.0%" in run_command("calibrate", "labels")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"trace_id": "t", "faithful": false}', "'t' has a conflicting label"),
        ('{"trace_id": "u", "faithful": "false"}', "faithful should be true or false"),
        ('{"trace_id": "u", "status": "REVIEW"}', "status should be PASS or FAIL"),
        ('{"id": "u", "faithful": true}', "a label is"),
        ("u,true", "not JSON"),
    ],
)
def test_invalid_label_error_names_its_line(run_command, tmp_path, line, message):
    (tmp_path / "labels").write_text('{"trace_id": "t", "faithful": true}\n' + line)
    assert f"labels:2: {message}" in run_command("calibrate", "labels", code=2)
