"""The npm package in `ts/`: its generated code is current, it installs, and it parses streamproc's output."""

import hashlib
import json
import re
import shutil
import subprocess

import pytest

from streamproc import Evaluator, reports
from streamproc.demo.sample import generate_sample_traces
from tests.reports import samples
from tests.support.services import ROOT, install_cached, require_program

pytestmark = pytest.mark.service

PACKAGE = ROOT / "ts"
INSTALL = ("install", "--no-audit", "--no-fund", "--prefer-offline", "--no-package-lock")
PARSE_SCRIPT = """
import { readFileSync } from "node:fs";
import * as schemas from "streamproc-schemas";
const results = JSON.parse(readFileSync(0, "utf8")).map(([name, value]) => schemas[name].safeParse(value));
console.log(JSON.stringify(results.map((result) => result.data ?? result.error.issues.map((issue) => issue.code))));
"""


def run_program(program, *arguments, cwd, stdin=""):
    result = subprocess.run(
        [require_program(program), *arguments], cwd=cwd, input=stdin, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def install_tools(directory):
    shutil.copy(PACKAGE / "package.json", directory)
    run_program("npm", *INSTALL, cwd=directory)


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A copy of `ts/`, with its tools, beside the schemas."""
    root = tmp_path_factory.mktemp("checkout")
    shutil.copytree(PACKAGE, root / "ts", ignore=shutil.ignore_patterns("node_modules", "dist"))
    (root / "schemas").symlink_to(ROOT / "schemas")
    version = hashlib.sha256((PACKAGE / "package.json").read_bytes()).hexdigest()[:12]
    (root / "ts" / "node_modules").symlink_to(install_cached(f"ts-{version}", install_tools) / "node_modules")
    return root / "ts"


@pytest.fixture(scope="module")
def consumer(checkout, tmp_path_factory):
    """A new project that has installed the packed package."""
    project = tmp_path_factory.mktemp("consumer")
    run_program("npm", "pack", "--pack-destination", project, cwd=checkout)
    (project / "package.json").write_text('{"type": "module"}')
    run_program("npm", *INSTALL, *project.glob("*.tgz"), "zod@4", cwd=project)
    return project


def parse_with_zod(consumer, named_values):
    """For each [schema name, value], return the parsed value or Zod's issue codes."""
    output = run_program(
        "node", "--input-type=module", "--eval", PARSE_SCRIPT, cwd=consumer, stdin=json.dumps(named_values)
    )
    return json.loads(output)


def read_generated_files(package):
    return {path.relative_to(package): path.read_text() for path in (package / "src" / "generated").rglob("*.ts")}


def test_generated_code_is_current(checkout):
    run_program("node", "generate.js", cwd=checkout)
    assert read_generated_files(checkout) == read_generated_files(PACKAGE), "run `make generate`"


def test_zod_parses_reports_unchanged(consumer):
    models = [
        *(build() for build in samples.BUILDERS.values()),
        *(model().finalize() for model in (reports.RubricReport, reports.ClaimsReport, reports.SummaryReport)),
        *samples.make_agent_results(),
        reports.RubricSet.from_yaml(samples.RUBRIC_YAML),
    ]
    named_values = [[type(model).__name__, model.to_dict()] for model in models]
    assert parse_with_zod(consumer, named_values) == [value for _, value in named_values]


def test_zod_parses_traces_and_decisions_unchanged(consumer):
    traces = list(generate_sample_traces(samples.NOW.timestamp()))[::6]
    with Evaluator(judge="local") as evaluator:
        decisions = [decision.model_dump(mode="json") for decision in evaluator.evaluate_many(traces)]
    assert {"PASS", "FAIL"} <= {decision["overall_status"] for decision in decisions}
    named_values = [["Trace", trace | {"newer": 1}] for trace in traces] + [["Decision", value] for value in decisions]
    assert parse_with_zod(consumer, named_values) == [value for _, value in named_values]


def test_zod_rejects_unknown_keys_and_invalid_values_in_report(consumer):
    extra_key, bad_score, no_claims = (
        build().to_dict() for build in [*[samples.make_rubric_report] * 2, samples.make_claims_report]
    )
    extra_key["findings"][0]["newer"] = 1
    bad_score["categories"][0]["score"] = "PASS"
    del no_claims["claims"]
    named_values = [["RubricReport", extra_key], ["RubricReport", bad_score], ["ClaimsReport", no_claims]]
    assert parse_with_zod(consumer, named_values) == [["unrecognized_keys"], ["invalid_value"], ["invalid_type"]]


def test_readme_example_type_checks(checkout, consumer):
    [example] = re.findall(r"```ts\n(.*?)```", (PACKAGE / "README.md").read_text(), re.DOTALL)
    type_error = '// @ts-expect-error\nexport const status: Decision["overall_status"] = "MAYBE";\n'
    (consumer / "example.ts").write_text(example + type_error)
    compiler = checkout / "node_modules" / "typescript" / "bin" / "tsc"
    run_program(
        "node", compiler, "--strict", "--noEmit", "--skipLibCheck", "--module", "nodenext", "example.ts", cwd=consumer
    )
