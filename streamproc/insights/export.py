"""Decisions as JSON Lines, or as CSV that a spreadsheet opens as text."""

import csv
from collections.abc import Iterable, Mapping
from io import TextIOWrapper
from typing import IO

import orjson

from streamproc.common.escaping import escape_control_characters
from streamproc.core.contracts.records import DecisionDict
from streamproc.core.scores import get_scores

COLUMNS = (
    *("trace_id", "run_group_id", "prompt_version", "model_version", "policy_id", "timestamp", "eval_timestamp"),
    *("status", "reasons", "revision", "sample_rate", "total_latency_ms", "input_tokens", "output_tokens"),
    *("faithfulness", "completeness", "other_scores", "judge_model", "judge_cost_usd"),
    *("reviewer", "note", "question", "response", "application", "session_id"),
)
# The full-width forms start a formula in some locales.
_FORMULA_PREFIXES = tuple("=+-@＝＋－＠")


def write_json_lines(decisions: Iterable[DecisionDict], output: IO[bytes]) -> int:
    """Return the number of decisions written."""
    count = 0
    for decision in decisions:
        output.write(orjson.dumps(decision, option=orjson.OPT_APPEND_NEWLINE))
        count += 1
    return count


def write_csv(decisions: Iterable[DecisionDict], output: IO[bytes]) -> int:
    """Return the number of decisions written."""
    text_output = TextIOWrapper(output, "utf-8-sig", newline="")  # Excel needs the byte order mark to read UTF-8
    # All strings are quoted, so that a semicolon cannot start a cell in locales where it is the separator.
    writer, count = csv.writer(text_output, quoting=csv.QUOTE_NONNUMERIC), 0
    writer.writerow(COLUMNS)
    for decision in decisions:
        writer.writerow([_escape_cell(cell) if isinstance(cell, str) else cell for cell in _build_cells(decision)])
        count += 1
    text_output.detach()
    return count


def _build_cells(decision: DecisionDict) -> Iterable[object]:
    scores, result = get_scores(decision), decision.get("judge_result")
    judge: Mapping[str, object] = result.get("judge", {}) if result else {}
    fields = {
        **decision,
        "status": decision["overall_status"],
        "reasons": " ".join(decision["reasons"]),
        "input_tokens": decision["tokens_used"]["input_tokens"],
        "output_tokens": decision["tokens_used"]["output_tokens"],
        "faithfulness": scores.pop("faithfulness", None),
        "completeness": scores.pop("completeness", None),
        "other_scores": " ".join(f"{name}:{score}" for name, score in scores.items()),
        "judge_model": judge.get("model"),
        "judge_cost_usd": judge.get("cost_usd"),
        **(decision.get("review") or {}),
        **(decision.get("excerpt") or {}),
    }
    return map(fields.get, COLUMNS)


def _escape_cell(cell: str) -> str:
    cell = escape_control_characters(cell)
    return "'" + cell if cell.lstrip().startswith(_FORMULA_PREFIXES) else cell
