"""`KEY=VALUE` filters, and their SQL conditions on each table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import orjson

from streamproc.archive.queries.feedback import FEEDBACK_FILTER_VALUES, build_feedback_condition
from streamproc.archive.queries.literals import (
    check_value,
    format_keys,
    join_conditions,
    quote_string,
    quote_strings,
    quote_substring_pattern,
    quote_timestamp,
)
from streamproc.core.contracts.records import STATUSES
from streamproc.core.experiments import EXPERIMENT_PREFIX
from streamproc.core.redaction import redact_names
from streamproc.store import InvalidQuery

if TYPE_CHECKING:
    from streamproc.archive.archive import Archive

METADATA_PREFIX = "metadata."
FILTER_KEYS = (
    "application",
    "session_id",
    "user_id",
    "run_group_id",
    "status",
    "reason",
    "tool",
    "failed_tool",
    "feedback",
    "contains",
)
MAX_FILTERS = 20
_SHARED_COLUMNS = ("application", "prompt_version", "model_version", "run_group_id")

Term = tuple[str, str]


def parse_filters(where: Sequence[str]) -> list[Term]:
    if len(where) > MAX_FILTERS:
        raise InvalidQuery(f"where has {len(where):,} filters; the limit is {MAX_FILTERS}")
    terms = []
    for text in where:
        check_value("where", text)
        key, separator, value = text.partition("=")
        if not separator:
            raise InvalidQuery("where should be KEY=VALUE, such as metadata.tenant=acme")
        if key not in FILTER_KEYS and not parse_metadata_name(key):
            raise InvalidQuery(f"where has the unknown key {key!r:.80}: use {', '.join(FILTER_KEYS)} or metadata.NAME")
        if key == "status" and (value := value.upper()) not in STATUSES:
            raise InvalidQuery(f"where: status should be one of {', '.join(STATUSES)}")
        if key == "feedback" and (value := value.lower()) not in FEEDBACK_FILTER_VALUES:
            raise InvalidQuery(f"where: feedback should be one of {', '.join(FEEDBACK_FILTER_VALUES)}")
        terms.append((key, value))
    return terms


def parse_metadata_name(key: str) -> str | None:
    """Return the NAME of `metadata.NAME`."""
    return key.removeprefix(METADATA_PREFIX) if key.startswith(METADATA_PREFIX) else None


def build_metadata_expression(name: str) -> str:
    return f"metadata_values[array_position(metadata_keys, {quote_string(redact_names([name])[0])})::BIGINT]"


class RowFilter(NamedTuple):
    """Every term must hold. Besides `FILTER_KEYS`, a key can be `policy_id`, `prompt_version` or `model_version`."""

    archive: "Archive"
    terms: Sequence[Term] = ()
    since_us: int | None = None
    until_us: int | None = None
    """Exclusive."""
    shard_condition: str = "TRUE"
    """Selects a subset of the traces, by columns of both tables."""

    def add_terms(self, terms: Iterable[Term]) -> "RowFilter":
        return self._replace(terms=[*self.terms, *terms])

    def restrict_to_traces(self, trace_ids: Iterable[str]) -> "RowFilter":
        return self.add_terms([("trace_keys", format_keys(map(self.archive.compute_key, trace_ids)))])

    def build_time_conditions(self) -> list[str]:
        bounds = ((">=", self.since_us), ("<", self.until_us))
        return [f"timestamp {operator} {quote_timestamp(bound)}" for operator, bound in bounds if bound is not None]

    def build_shared_conditions(self) -> list[str]:
        """Return the conditions on the columns of both tables."""
        conditions = [*self.build_time_conditions(), self.shard_condition]
        if all(key != "application" for key, _ in self.terms):
            conditions.append(f"NOT starts_with(application, {quote_string(EXPERIMENT_PREFIX)})")
        for key, value in self.terms:
            if key in _SHARED_COLUMNS:
                conditions.append(f"{key} = {quote_string(value)}")
            elif key == "session_id":
                conditions.append(f"session_key = {self.archive.compute_key(value)}")
            elif key == "feedback":
                conditions.append(build_feedback_condition(value))
            elif key == "trace_keys":
                conditions.append(f"trace_key IN ({value})" if value else "FALSE")
        return conditions

    def iterate_trace_conditions(self) -> Iterator[str]:
        """Yield the conditions on the columns that only `traces` has."""
        for key, value in self.terms:
            if key == "user_id":
                yield f"user_key = {self.archive.compute_key(value)}"
            elif key in ("tool", "failed_tool"):
                yield f"array_has({key}s, {quote_string(value)})"
            elif key == "contains":  # escaped as it is in the JSON
                yield f"regexp_like(trace, {quote_substring_pattern(orjson.dumps(value).decode()[1:-1])})"
            elif name := parse_metadata_name(key):
                stored_values = (value, self.archive.pseudonymizer.create_pseudonym(value))
                yield f"{build_metadata_expression(name)} IN ({quote_strings(stored_values)})"

    def iterate_decision_conditions(self) -> Iterator[str]:
        """Yield the conditions on the columns that only `decisions` has."""
        for key, value in self.terms:
            if key in ("policy_id", "status"):
                yield f"{key} = {quote_string(value)}"
            elif key == "reason":  # a whole code, or its prefix before a colon
                has_prefix = (
                    f"contains(chr(0) || array_to_string(reasons, chr(0)), chr(0) || {quote_string(value + ':')})"
                )
                yield f"(array_has(reasons, {quote_string(value)}) OR {has_prefix})"

    def build_decision_predicate(self) -> str:
        """Return the whole filter as a predicate on `decisions`."""
        return self._build_predicate(self.iterate_decision_conditions(), "traces", self.iterate_trace_conditions())

    def build_trace_predicate(self) -> str:
        """Return the whole filter as a predicate on `traces`. A superseded decision can satisfy it."""
        return self._build_predicate(self.iterate_trace_conditions(), "decisions", self.iterate_decision_conditions())

    def _build_predicate(self, own: Iterable[str], other_table: str, other: Iterable[str]) -> str:
        shared = self.build_shared_conditions()
        conditions = [*shared, *own]
        if other_conditions := list(other):
            predicate = join_conditions(shared + other_conditions)
            conditions.append(f"content_key IN (SELECT content_key AS other_key FROM {other_table} WHERE {predicate})")
        return join_conditions(conditions)
