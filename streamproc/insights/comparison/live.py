"""Compares live traffic within each hour and model, with an interval that holds under repeated polling."""

from collections.abc import Iterator

from streamproc.insights.comparison.cells import LiveCells
from streamproc.insights.comparison.checks import (
    build_undecided_check,
    check_coverage,
    check_rate,
    format_change,
    format_hours,
)
from streamproc.insights.comparison.matching import Matching, compute_omitted_share, match_all_traffic, match_cells
from streamproc.insights.comparison.results import Check, ComparisonOptions, Measurement
from streamproc.insights.statistics.sequential_test import (
    Difference,
    classify_change,
    compute_confidence_sequence,
    estimate_required_growth,
)
from streamproc.insights.statistics.standardization import (
    Cell,
    StandardizedRate,
    Weights,
    compute_standardized_rate,
    subtract_rates,
)

_MAX_OMITTED_SHARE = 0.01
_MIN_COUNT = 100
_MAX_BIAS_COST = 10
"""If missing verdicts multiply the required traces by this much, the remedy is to supply them."""


def compare_live_traffic(cells: LiveCells, options: ComparisonOptions) -> Measurement:
    """Both sides of `cells` must have runs."""
    matching = match_cells(cells.baseline, cells.candidate)
    before, after = (
        compute_standardized_rate(weights, options.gates_only) for weights in (matching.baseline, matching.candidate)
    )
    hours, basis = _get_hour_range(matching.candidate), _describe_basis(matching)
    missing_shares = {
        options.baseline: before.missing_share,
        options.candidate: _compute_missing_share(cells.candidate, options.gates_only),
    }
    checks = [check_coverage(options, missing_shares), *_iterate_warnings(matching, options)]
    if not (before.is_judged and after.is_judged):
        return Measurement([_check_unjudged(matching, before, options, basis), *checks], matching.method, hours=hours)
    unattributed_shares = _compute_unattributed_shares(cells.unattributed, matching)
    difference = _add_bias(subtract_rates(before, after), *unattributed_shares)
    change = compute_confidence_sequence(difference, options.tolerance)
    remedy = ""
    if classify_change(change, options.tolerance) == "NOT_ENOUGH_DATA":
        remedy = _describe_remedy(difference, before, after, max(unattributed_shares), matching, options)
    checks.insert(0, check_rate(options, basis, change, remedy))
    if (omitted_share := compute_omitted_share(cells.candidate, matching.candidate)) > _MAX_OMITTED_SHARE:
        checks.append(_check_all_traffic(cells, omitted_share, options))
    return Measurement(checks, matching.method, change, (before.value, after.value), hours)


def _get_hour_range(weights: Weights) -> tuple[str, str]:
    return min(cell.hour for cell in weights), max(cell.hour for cell in weights)


def _describe_basis(matching: Matching) -> str:
    period = format_hours(*_get_hour_range(matching.candidate))
    if matching.method == "same_hours":
        hour_count = len({cell.hour for cell in matching.candidate})
        return f"in the {'hour' if hour_count == 1 else f'{hour_count:,} hours'} in which both ran ({period})"
    matched = "pooled, as no hours of the day match" if matching.method == "pooled" else "at matching hours of the day"
    return f"before and after, {matched} ({period} against {format_hours(*_get_hour_range(matching.baseline))})"


def _compute_missing_share(cells: list[Cell], gates_only: bool) -> float:
    missing = sum(cell.lost if gates_only else cell.lost + cell.missing + cell.pending for cell in cells)
    return missing / sum(cell.runs for cell in cells)


def _compute_unattributed_shares(unattributed: list[Cell], matching: Matching) -> tuple[float, float]:
    """Return the share that the unattributed runs of its hours would have in the candidate, and in the baseline."""

    def compute_share(weights: Weights) -> float:
        hours = {cell.hour for cell in weights}
        failed_runs = sum(cell.runs for cell in unattributed if cell.hour in hours)
        return failed_runs / (failed_runs + sum(cell.runs for cell in weights))

    return compute_share(matching.candidate), compute_share(matching.baseline)


def _add_bias(difference: Difference, downward: float, upward: float) -> Difference:
    return difference._replace(
        downward_bias=difference.downward_bias + downward, upward_bias=difference.upward_bias + upward
    )


def _describe_remedy(
    difference: Difference,
    before: StandardizedRate,
    after: StandardizedRate,
    unattributed_share: float,
    matching: Matching,
    options: ComparisonOptions,
) -> str:
    growth = estimate_required_growth(difference, options.tolerance)
    unbiased_growth = estimate_required_growth(Difference(difference.value, difference.variance), options.tolerance)
    count = sum(cell.traces if options.gates_only else max(cell.judged, 1) for cell in matching.candidate)
    if growth and growth < _MAX_BIAS_COST * (unbiased_growth or growth):
        return (
            f"at this change, about {float(f'{max(count * (growth - 1), 1):.2g}'):,.0f} more "
            f"{'' if options.gates_only else 'judged '}traces of {options.candidate!r}, with {options.baseline!r} "
            "running beside it, would settle it"
        )
    if not unbiased_growth:
        if (
            min(count, sum(cell.traces if options.gates_only else cell.judged for cell in matching.baseline))
            < _MIN_COUNT
        ):
            return "the sample is too small to estimate the change, and thousands of traces of each may be needed"
        return "the change is so near the tolerance that only another --tolerance would settle it"
    excess_share = after.missing_share - before.missing_share
    version = options.candidate if excess_share > 0 else options.baseline
    causes = {
        f"{version!r} lacks verdicts on {100 * abs(excess_share):.1f} points more of its traffic, and judging those "
        "traces with `streamproc replay --unjudged` would settle it": abs(excess_share),
        "an earlier release totalled some reviews without the judge's status, and a --since after those traces would "
        "settle it": before.irreversible_share + after.irreversible_share,
        f"{unattributed_share:.1%} of runs crashed or were lost without naming a {options.by} in use, and recording "
        "it on failed runs would settle it": unattributed_share,
    }
    return max(causes, key=causes.__getitem__)


def _check_unjudged(matching: Matching, before: StandardizedRate, options: ComparisonOptions, basis: str) -> Check:
    """Without the candidate's verdicts, its gate pass rate still bounds its pass rate from above."""
    if before.is_judged:
        after = compute_standardized_rate(matching.candidate, gates_only=True)
        change = compute_confidence_sequence(subtract_rates(before, after), options.tolerance)
        if classify_change(change, options.tolerance) == "NO-GO":
            detail = (
                f"From {options.baseline!r} to {options.candidate!r}, {basis}, gate failures alone lower the pass "
                f"rate by at least {-100 * change.high:.1f} points."
            )
            return Check(name="pass-rate", outcome="NO-GO", detail=detail)
    version = options.candidate if before.is_judged else options.baseline
    return build_undecided_check(
        f"No trace of {version!r} has been judged {basis}; if no judge runs, compare with --gates-only."
    )


def _check_all_traffic(cells: LiveCells, omitted_share: float, options: ComparisonOptions) -> Check:
    """GO must also hold with the traffic that has little or no baseline in its own hour and model."""
    before = compute_standardized_rate(match_all_traffic(cells.baseline, cells.candidate), options.gates_only)
    after = compute_standardized_rate(dict.fromkeys(cells.candidate, 1.0), options.gates_only)
    change = compute_confidence_sequence(subtract_rates(before, after), options.tolerance)
    detail = (
        f"{omitted_share:.0%} of the traffic of {options.candidate!r} has little or no baseline in its hour and "
        f"{options.variant_name}, and with it, set against the closest traffic of {options.baseline!r}, the change is "
        f"{format_change(change)}"
    )
    if before.is_judged and classify_change(change, options.tolerance) == "GO":
        return Check(name="all-traffic", outcome="GO", detail=f"{detail}.")
    remedy = f"running {options.baseline!r} in those hours and on those {options.variant_name}s would settle it"
    return Check(name="all-traffic", outcome="NOT_ENOUGH_DATA", detail=f"{detail}; {remedy}.")


def _iterate_warnings(matching: Matching, options: ComparisonOptions) -> Iterator[Check]:
    if not matching.is_by_variant:
        variant = options.variant_name
        yield Check(
            name="same-models" if variant == "model" else "same-prompts",
            outcome="WARN",
            detail=f"The versions ran on different {variant}s, so the change is not the {options.by}'s alone.",
        )
