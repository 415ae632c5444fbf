"""`streamproc report combine`: combines agent results into a summary report."""

import argparse
import warnings
from typing import Any

from streamproc import reports
from streamproc.cli.commands.report.files import print_error, read_objects, write_report


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="an agent result or a list of them; - for stdin")
    parser.add_argument("--project", required=True, help="what was checked")
    parser.add_argument("--version", default="", help="the project's version")
    parser.add_argument("--phase", default="", help="such as pre-release")
    parser.add_argument("--target", default="", help="such as a branch or an environment")
    parser.add_argument("--dependencies", metavar="FILE", help='a JSON list of {"id": STEP, "depends_on": [STEP]}')
    parser.add_argument(
        "--depends", action="append", default=[], metavar="STEP=STEP,...", help="one step's dependencies; repeatable"
    )
    parser.add_argument("-f", "--format", default="json", help="json (default), box, terminal, markdown or html")


def run(arguments: argparse.Namespace) -> int:
    results = [result for file in arguments.files for result in read_objects(file, _parse_agent_result)]
    dependencies = dict(read_objects(arguments.dependencies, _parse_dependency) if arguments.dependencies else [])
    for step, prerequisites in map(_parse_dependency_argument, arguments.depends):
        dependencies[step] = [*dependencies.get(step, []), *prerequisites]
    has_dependencies = arguments.dependencies or arguments.depends
    labels = {name: getattr(arguments, name) for name in ("project", "version", "phase", "target")}
    with warnings.catch_warnings(record=True, action="always", category=reports.ReportWarning) as caught_warnings:
        summary = reports.combine_agents(results, dependencies if has_dependencies else None, **labels)
    for warning in caught_warnings:
        print_error(f"warning: {warning.message}")
    write_report(summary, arguments.format)
    return 0


def _parse_agent_result(document: Any) -> "reports.AgentResult":
    result = reports.AgentResult.from_dict(document)
    if not result.step_id:
        raise reports.ReportError("step_id: is required in an agent result")
    result.to_team()  # rejects an unknown status here, where the file is known
    return result


def _parse_dependency(document: Any) -> tuple[str, list[str]]:
    dependency = reports.Dependency.from_dict(document)
    if not dependency.id or (dependency.model_extra and not dependency.depends_on):  # such as "dependsOn"
        raise reports.ReportError('should be {"id": STEP, "depends_on": [STEP]}')
    return dependency.id, dependency.depends_on


def _parse_dependency_argument(text: str) -> tuple[str, list[str]]:
    step, separator, prerequisites = text.partition("=")
    if not separator:
        raise reports.ReportError(f"--depends {text}: should be STEP=STEP,...")
    return step.strip(), [name.strip() for name in prerequisites.split(",") if name.strip()]
