"""`streamproc report`."""

import gc
import io
import json
import os
import pty
import subprocess
import sys

import pytest

from streamproc import reports
from streamproc.cli.main import main
from tests.reports import samples
from tests.support.processes import STREAMPROC


@pytest.fixture
def run_report(tmp_path, monkeypatch, capsys):
    """Runs the command in a directory of sample files. Returns the exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    files = {f"{kind}.json": build().to_json() for kind, build in samples.BUILDERS.items()}
    files |= {f"{result.step_id}.json": result.to_json() for result in samples.make_agent_results()}
    for name, text in (files | {"set.yaml": samples.RUBRIC_YAML}).items():
        (tmp_path / name).write_text(text, encoding="utf-8")

    def run_command(line, stdin=""):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin.encode())))
        try:
            code = main(["report", *line.split()])
        except SystemExit as exit_error:
            code = exit_error.code
        return code, *capsys.readouterr()

    return run_command


@pytest.mark.parametrize(("kind", "start"), [("rubric", "╔"), ("summary", "╔"), ("claims", "<!DOCTYPE html>")])
def test_subcommands_accept_each_report_type(run_report, kind, start):
    code, output, _ = run_report(f"render {kind}.json")
    assert (code, output[: len(start)]) == (0, start)
    assert run_report(f"validate {kind}.json") == (0, f"Valid {kind} report\n", "")
    assert run_report(f"lint --strict {kind}.json") == (0, "Errors: 0. Warnings: 0.\n", "")
    code, verdict, errors = run_report(f"check {kind}.json")
    assert (code, verdict.count("\n"), errors) == (1, 1, "")


def test_large_report_triggers_few_garbage_collections(run_report):
    claims = [{"id": f"c{n}", "text": "It rained.", "verdict": "verified"} for n in range(5000)]
    text = json.dumps({"claims": claims})
    before = gc.get_stats()[0]["collections"]
    run_report("validate", stdin=text)
    assert gc.get_stats()[0]["collections"] - before <= 2


def test_report_is_read_from_stdin(run_report):
    text = samples.make_claims_report().to_json()
    assert run_report("render -f json -", text) == run_report("render --format json", text) == (0, text + "\n", "")
    assert (
        run_report("validate", samples.RUBRIC_YAML) == run_report("validate set.yaml") == (0, "Valid rubric set\n", "")
    )


def test_check_uses_rubric_option(run_report):
    scores = {"security": "pass", "ambition": "fail"}
    categories = [reports.CategoryResult(category=name, score=score) for name, score in scores.items()]
    lenient = reports.RubricReport(categories=categories, pass_criteria=reports.PassCriteria())
    text = lenient.finalize(reports.RubricSet.load("set.yaml")).to_json()
    assert run_report("check --rubric set.yaml", text)[0] == 0
    code, verdict, _ = run_report("check", text)
    assert (code, verdict.endswith("without its rubric set, design-review.\n")) == (1, True)


def test_strict_lint_fails_on_warning_with_valid_json_output(run_report):
    text = samples.make_rubric_report().to_json().replace("METRIC-NO_TARGET", "MINE")
    assert run_report("lint", text)[0] == 0
    code, output, _ = run_report("lint --strict -f json", text)
    assert (code, json.loads(output)["issues"][0]["path"]) == (1, "findings[0].code")
    assert run_report("lint -f json claims.json") == (0, "[]\n", "")


def test_combine_orders_steps_and_pipes_into_check(run_report, tmp_path):
    (tmp_path / "order.json").write_text('[{"id": "release", "depends_on": ["test"]}]')
    options = "--project refunds --version 2.1 --phase beta --dependencies order.json --depends release=build,audit"
    code, output, errors = run_report(f"combine release.json test.json build.json {options}")
    summary = reports.parse_report(output)
    assert (code, summary.project, summary.version, summary.phase) == (0, "refunds", "2.1", "beta")
    assert [team.id for team in summary.teams] == ["build", "test", "release"]
    assert errors == "streamproc: warning: the dependencies name 'audit', which has no result\n"
    assert run_report("check", output) == (1, "NO-GO: blocked by release\n", "")
    assert run_report("check", run_report("combine build.json test.json --project refunds")[1])[0] == 0


def test_schema_generate_writes_every_schema(run_report, tmp_path):
    assert run_report("schema generate -o .")[0] == 0
    for name, schema in reports.report_schemas().items():
        assert json.loads((tmp_path / name).read_bytes()) == schema


@pytest.mark.parametrize(
    ("line", "stdin", "message"),
    [
        ("", "", "required: COMMAND"),
        ("check a.json b.json", "", "unrecognized arguments: b.json"),
        ("check", "", "standard input: is empty"),
        ("check missing.json", "", "missing.json: No such file"),
        ("check .", "", "Is a directory"),
        ("check set.yaml", "", "YAML is for rubric sets"),
        ("render -f box claims.json", "", "claims.json: a claims report has no 'box' format"),
        ("validate", '{"claims": [{"verdict": "true\\n\\u001b"}]}', "claims[0].verdict: "),
        ("validate", "id: a", "standard input: name: is required"),
        ("schema -o missing", "", "No such file"),
        ("combine build.json", "", "required: --project"),
        ("combine --project p rubric.json", "", "rubric.json: step_id: is required"),
        ("combine --project p -", '[{"step_id": "a", "status": "ok"}]', "[0]: status: 'ok' is not one of"),
        ("combine --project p build.json build.json", "", "'build' is used twice"),
        ("combine --project p build.json --dependencies -", '[{"id": "a", "dependsOn": ["b"]}]', "depends_on"),
        (
            "combine --project p build.json test.json --depends build=test --depends test=build",
            "",
            "build -> test -> build",
        ),
    ],
)
def test_error_prints_one_line_and_exits_with_1(run_report, line, stdin, message):
    code, output, errors = run_report(line, stdin)
    assert (code, output, errors.count("\n")) == (1, "", 1)
    assert message in errors


@pytest.mark.parametrize(
    ("no_color", "to_terminal", "coloured"), [("", True, True), ("1", True, False), ("", False, False)]
)
def test_colour_requires_terminal_without_no_color(no_color, to_terminal, coloured):
    reader, writer = pty.openpty() if to_terminal else os.pipe()
    subprocess.run(
        [*STREAMPROC, "report", "render", "-f", "terminal"],
        input=b'{"teams": []}',
        stdout=writer,
        env=os.environ | {"NO_COLOR": no_color, "TERM": "xterm"},
        check=True,
    )
    output = os.read(reader, 4096)
    os.close(reader)
    os.close(writer)
    assert b"SUMMARY REPORT" in output
    assert (b"\x1b[" in output) is coloured


@pytest.mark.parametrize(
    ("document", "path", "counts"),
    [
        (
            {"categories": [{"score": "PASS"}, {"score": "fail"}]},
            "categories[0].score",
            "1 fail, 1 with an invalid score",
        ),
        ({"categories": [], "findings": [{"severity": "High"}]}, "findings[0].severity", "1 with an invalid severity"),
        ({"claims": [{"verdict": "Verified"}]}, "claims[0].", "Invalid verdict"),
    ],
)
def test_render_counts_and_names_an_invalid_value(run_report, document, path, counts):
    code, stdout, stderr = run_report("render --format markdown", json.dumps(document))
    assert (code, counts in stdout, path in stderr) == (0, True, True)


def test_render_error_names_json_lines(run_report):
    code, _, stderr = run_report("render", '{"categories": []}\n' * 2)
    assert code == 1
    assert "second JSON value (line 2, column 1), as in JSON Lines" in stderr
