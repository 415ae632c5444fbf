"""Renders an experiment's result as Markdown for a pull request."""

import re
from collections.abc import Iterator

from streamproc.common.escaping import escape_control_characters, escape_line
from streamproc.experiments.case_changes import CaseChange, CaseSide, group_case_changes
from streamproc.experiments.results import ExperimentResult

MAX_REPORT_CHARACTERS = 60_000  # GitHub rejects a comment of more than 65,536
_MAX_TEXT_CHARACTERS = 1500


def render_report(result: ExperimentResult) -> str:
    """Users' text appears only in code spans and code blocks, where no link, mention or HTML is rendered."""
    blocks = list(_iterate_summary(result))
    character_count, omitted_count = sum(map(len, blocks)), 0
    for title, changes in group_case_changes(result).items():
        blocks.append(f"## {title} ({len(changes):,})")
        for entry in map(_format_change, changes):
            character_count += len(entry) + 2
            if character_count <= MAX_REPORT_CHARACTERS:
                blocks.append(entry)
            else:
                omitted_count += 1
    if omitted_count:
        blocks.append(f"{omitted_count:,} more cases are omitted for length; `--json` lists every run.")
    return "\n\n".join(blocks) + "\n"


def _iterate_summary(result: ExperimentResult) -> Iterator[str]:
    comparison = result.comparison
    outcome = f": {comparison.outcome.replace('_', ' ')}" if comparison else ""
    yield f"# {_format_code(result.prompt_version)} on {_format_code(result.application)}{outcome}"
    yield f"{result.format_counts()}. The judge cost ${result.judge_cost_usd:,.4f}."
    if comparison:
        warnings = [f"Warning: {check.detail}" for check in comparison.checks if check.outcome == "WARN"]
        required = [
            check.detail
            for check in comparison.checks
            if check.name == "required-cases" and check.detail not in comparison.summary
        ]
        yield from ("> " + _format_code(line) for line in (comparison.summary, *required, *warnings))


def _format_change(change: CaseChange) -> str:
    sides = (block for side in change.sides for block in _iterate_side(side))
    return "\n\n".join([f"### {_format_code(change.case_id)}", _format_block(change.question), *sides])


def _iterate_side(side: CaseSide) -> Iterator[str]:
    run = side.run
    counts = f" ({side.passed_count} of {side.run_count} runs passed)" if side.run_count > 1 else ""
    yield " ".join([f"{_format_code(side.version)}: **{run.status}**{counts}", *map(_format_code, run.reasons)])
    if run.response:
        yield _format_block(run.response)
    if run.explanations:
        yield "\n".join(f"- {_format_code(_truncate_text(text))}" for text in run.explanations)


def _truncate_text(text: str) -> str:
    return text if len(text) <= _MAX_TEXT_CHARACTERS else text[:_MAX_TEXT_CHARACTERS] + " [truncated]"


def _build_fence(text: str, min_length: int) -> str:
    return "`" * max([min_length, *(len(backticks) + 1 for backticks in re.findall("`+", text))])


def _format_code(text: str) -> str:
    line = escape_line(text).strip()
    fence, padding = _build_fence(line, 1), " " * ("`" in line or not line)
    return f"{fence}{padding}{line}{padding}{fence}"


def _format_block(text: str) -> str:
    content = escape_control_characters(_truncate_text(text))
    fence = _build_fence(content, 3)
    return f"{fence}text\n{content}\n{fence}"
