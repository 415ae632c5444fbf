"""The only reader of the `mean_<criterion>` and `stddev_<criterion>` keys of a `judge_result`."""

from collections.abc import Mapping
from typing import Any

from streamproc.core.contracts.records import DecisionDict, JudgeResultDict


def get_scores(decision: DecisionDict) -> dict[str, float]:
    """Return the mean score by criterion, in rubric order. Criteria that do not apply are omitted."""
    return get_result_scores(decision.get("judge_result"))


def get_result_scores(result: JudgeResultDict | None) -> dict[str, float]:
    """`get_scores` for a `judge_result` that is not part of a decision."""
    return _get_values_by_criterion(result or {}, "mean_")


def get_score_stddevs(decision: DecisionDict) -> dict[str, float]:
    """Return the standard deviation of the judge's samples by criterion."""
    return _get_values_by_criterion(decision.get("judge_result") or {}, "stddev_")


def _get_values_by_criterion(result: Mapping[str, Any], prefix: str) -> dict[str, float]:
    # The schema does not constrain a custom criterion's keys, so a record from a topic can hold any value there.
    return {
        key.removeprefix(prefix): value
        for key, value in result.items()
        if key.startswith(prefix) and type(value) in (float, int) and 0 <= value <= 1
    }
