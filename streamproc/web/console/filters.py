"""Resolves a page's filter form to query parameters, and lists the form's options."""

from collections.abc import Iterable, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, NamedTuple, TypeVar

from fastapi import Depends, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from streamproc.insights import Scope, Stats, VersionStats, stats
from streamproc.insights.policies import PolicySummary
from streamproc.insights.scope import round_to_hours
from streamproc.store import Store

WILDCARD = "*"
"""The form value that disables a filter. The empty string is a valid version."""

_DEFAULT_RANGE_DAYS = 30
_Parameters = TypeVar("_Parameters", bound=Scope)


async def _parse_form(request: Request) -> dict[str, str]:
    """`since` retains the wildcard, which overrides the default range of the statistics pages."""
    form = dict(request.query_params)
    form |= {name: WILDCARD for name in ("since", "until") if form.get(name) == ""}  # an empty date field
    return {name: value for name, value in form.items() if value != WILDCARD or name == "since"}


FilterForm = Annotated[dict[str, str], Depends(_parse_form)]


async def _parse_conditions(where: Annotated[list[str] | None, Query()] = None) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, where or ()))))


Conditions = Annotated[list[str], Depends(_parse_conditions)]
"""The `KEY=VALUE` filters of an archive query."""


class ResolvedFilters(NamedTuple):
    scope: Scope
    query: dict[str, str | None]
    """The unparsed values of `scope`, such as `7d`, for links and forms."""
    stored_versions: list[VersionStats]
    """Every version that has totals in the store."""
    policy_summaries: dict[str, PolicySummary]
    form: Mapping[str, str | list[str]]
    """The page's query parameters, which the date form resubmits."""

    @property
    def policies(self) -> dict[str, str]:
        """The last day of use, by policy id."""
        last_days: dict[str, str] = {}
        for row in self._application_versions:
            last_days[row.policy_id] = max(last_days.get(row.policy_id, ""), row.last_day)
        return last_days

    @property
    def applications(self) -> list[str]:
        return _sort_distinct(row.application for row in self.stored_versions)

    @property
    def prompt_versions(self) -> list[str]:
        return _sort_distinct(row.prompt_version for row in self._policy_versions)

    @property
    def model_versions(self) -> list[str]:
        return _sort_distinct(row.model_version for row in self._policy_versions)

    @property
    def _policy_versions(self) -> list[VersionStats]:
        return [row for row in self._application_versions if self.scope.policy_id in (None, row.policy_id)]

    @property
    def _application_versions(self) -> list[VersionStats]:
        return [row for row in self.stored_versions if self.scope.application in (None, row.application)]

    def add_conditions(self, conditions: list[str]) -> "ResolvedFilters":
        return self._replace(form={**self.form, "where": conditions})

    def build_parameters(self, model: type[_Parameters], **values: object) -> _Parameters:
        """Return `model` with the fields of `scope`, overridden by `values`. None selects a field's default."""
        return _validate_parameters(model, dict(self.scope) | values)


def resolve_list_filters(store: Store, form: Mapping[str, str]) -> ResolvedFilters:
    """Lists default to all applications, all policies and all time."""
    return _resolve_filters(_select_scope_fields(form), stats(store), form)


def resolve_statistics_filters(store: Store, form: Mapping[str, str]) -> ResolvedFilters:
    """Statistics default to one application, its latest policy, and `_DEFAULT_RANGE_DAYS` if they hold its traces."""
    query, stored = _select_scope_fields(form), stats(store)
    stored_versions = stored.rows
    if query["application"] is None and len({row.application for row in stored_versions}) > 1:
        query["application"] = _select_default_application(stored_versions, query)
    rows = [row for row in stored_versions if query["application"] in (None, row.application)]
    if rows and query["application"] is not None and all(row.policy_id != query["policy_id"] for row in rows):
        query["policy_id"] = None  # the form submits the policy of the application that was selected before
    query["policy_id"] = query["policy_id"] or next((row.policy_id for row in rows), None)
    range_start = f"{datetime.now(UTC) - timedelta(days=_DEFAULT_RANGE_DAYS):%Y-%m-%d}"
    is_recent = any(row.last_day > range_start for row in rows if row.policy_id == query["policy_id"])
    if is_recent and not query["since"] and not query["until"]:
        query["since"] = f"{_DEFAULT_RANGE_DAYS}d"
    return _resolve_filters(query, stored, form)


def _select_default_application(rows: list[VersionStats], query: Mapping[str, str | None]) -> str:
    """Return the application of the latest, then largest, version among those that match `query` best."""

    def rank_row(row: VersionStats) -> tuple[int, bool, str, int]:
        match_count = sum(
            query[name] == getattr(row, name) for name in ("policy_id", "prompt_version", "model_version")
        )
        return match_count, row.traces > 0, row.last_day, row.traces

    return max(rows, key=rank_row).application


def _select_scope_fields(form: Mapping[str, str]) -> dict[str, str | None]:
    return {name: form.get(name) for name in Scope.model_fields}


def _resolve_filters(query: dict[str, str | None], stored: Stats, form: Mapping[str, str]) -> ResolvedFilters:
    scope = _validate_parameters(Scope, {name: value for name, value in query.items() if value != WILDCARD})
    return ResolvedFilters(round_to_hours(scope), query, stored.rows, stored.policies, form)


def _validate_parameters(model: type[_Parameters], values: Mapping[str, object]) -> _Parameters:
    try:
        return model.model_validate({name: value for name, value in values.items() if value is not None})
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None


def _sort_distinct(versions: Iterable[str | None]) -> list[str]:
    return sorted({version for version in versions if version is not None})
