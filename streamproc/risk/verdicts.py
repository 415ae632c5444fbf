"""Reads the judge's recent verdicts as training examples."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from math import ceil

import orjson

from streamproc.archive.archive import Archive, open_archive
from streamproc.archive.errors import ArchiveMissingError
from streamproc.archive.queries.filters import RowFilter
from streamproc.archive.queries.literals import format_keys, join_conditions
from streamproc.archive.tables import convert_to_key
from streamproc.core.contracts.records import DecisionDict, parse_epoch_us
from streamproc.core.contribution import get_judge_status
from streamproc.core.erasure import hash_content
from streamproc.insights.scope import Scope, read_hourly_totals, read_totals
from streamproc.risk.example import Example
from streamproc.risk.features import extract_features
from streamproc.risk.inputs import RiskInput, TextSource, build_decision_input, build_trace_input
from streamproc.store import Store

MAX_VERDICTS = 10_000
"""For one application. Rounding can add one for each hour."""

_DAY_COUNT = 7
_PAGE_SIZE = 500
_MIN_ARCHIVED_FRACTION = 0.9
_LAST_HOUR = "9999-12-31T23"

_InputReader = Callable[[Sequence[DecisionDict]], Iterator[tuple[DecisionDict, RiskInput]]]


def read_examples(store: Store, application: str) -> tuple[TextSource, dict[str, list[Example]]]:
    """Return the examples by rubric hash. Their text is the archive's if it has nearly all of the traces."""
    if archive := open_archive(store):
        examples, found_fraction = _collect_examples(store, application, partial(_read_archived_inputs, archive))
        if found_fraction >= _MIN_ARCHIVED_FRACTION:
            return "archive", examples
    return "store", _collect_examples(store, application, _read_stored_inputs)[0]


def _collect_examples(
    store: Store, application: str, read_inputs: _InputReader
) -> tuple[dict[str, list[Example]], float]:
    """Also return the fraction of the verdicts whose text was found."""
    examples: dict[str, dict[str, Example]] = defaultdict(dict)  # by trace id: a replay must not count twice
    verdict_count = found_count = 0
    for decisions in _iterate_verdict_pages(store, application):
        verdict_count += len(decisions)
        for decision, risk_input in read_inputs(decisions):
            found_count += 1
            examples[_get_rubric_hash(decision)][decision["trace_id"]] = Example(
                extract_features(risk_input),
                get_judge_status(decision) != "PASS",
                1 / decision["sample_rate"],
                decision["run_group_id"] or decision.get("session_id") or decision["trace_id"],
                parse_epoch_us(decision["timestamp"]),
            )
    by_rubric = {rubric_hash: list(by_trace.values()) for rubric_hash, by_trace in examples.items()}
    return by_rubric, found_count / max(verdict_count, 1)


def _iterate_verdict_pages(store: Store, application: str) -> Iterator[list[DecisionDict]]:
    """Take the same fraction of each hour's verdicts, over the last `_DAY_COUNT` days that have any."""
    scope, verdict_counts = Scope(application=application), Counter[str]()
    days = sorted({bucket.period[:10] for bucket in read_totals(store, scope) if bucket.totals.get("judged")})
    for bucket in read_hourly_totals(store, scope, days[-_DAY_COUNT:]):
        verdict_counts[bucket.period] += int(bucket.totals.get("judged", 0))
    fraction = min(1, MAX_VERDICTS / max(verdict_counts.total(), 1))
    for hour, verdict_count in sorted((+verdict_counts).items()):
        since = datetime.fromisoformat(hour).replace(tzinfo=UTC)
        until = since + timedelta(hours=1) if hour < _LAST_HOUR else None
        scan = store.risk_models.scan_verdicts(scope.model_copy(update={"since": since, "until": until}))
        remaining_count, cursor = ceil(verdict_count * fraction), None
        while remaining_count > 0:
            decisions, cursor = scan.fetch_page(min(remaining_count, _PAGE_SIZE), cursor)
            remaining_count = remaining_count - len(decisions) if cursor else 0
            if usable_decisions := list(filter(_is_usable, decisions)):
                yield usable_decisions


def _get_rubric_hash(decision: DecisionDict) -> str:
    result = decision.get("judge_result")
    return (result and result["judge"].get("rubric_hash")) or ""


def _is_usable(decision: DecisionDict) -> bool:
    """An erased decision has no excerpt."""
    has_verdict = get_judge_status(decision) in ("PASS", "FAIL", "REVIEW")
    return has_verdict and bool(decision.get("excerpt") and _get_rubric_hash(decision) and decision["sample_rate"])


def _read_stored_inputs(decisions: Sequence[DecisionDict]) -> Iterator[tuple[DecisionDict, RiskInput]]:
    return ((decision, risk_input) for decision in decisions if (risk_input := build_decision_input(decision)))


def _read_archived_inputs(
    archive: Archive, decisions: Sequence[DecisionDict]
) -> Iterator[tuple[DecisionDict, RiskInput]]:
    keys = [
        convert_to_key(hash_content(decision["trace_id"], decision["content_hash"], archive.pseudonymizer))
        for decision in decisions
    ]
    times_us = [parse_epoch_us(decision["timestamp"]) for decision in decisions]
    conditions = RowFilter(archive, (), min(times_us), max(times_us) + 1).build_time_conditions()
    conditions.append(f"content_key IN ({format_keys(keys)})")
    try:
        rows = archive.query_rows(f"SELECT content_key, trace FROM traces WHERE {join_conditions(conditions)}")
    except ArchiveMissingError:
        return
    bodies = {row["content_key"]: row["trace"] for row in rows}
    for key, decision in zip(keys, decisions, strict=True):
        if body := bodies.get(key):
            yield decision, build_trace_input(orjson.loads(body), "archive")
