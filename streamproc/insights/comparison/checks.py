"""The checks and sentences that the live and the paired comparison share."""

from collections.abc import Mapping

from streamproc.insights.comparison.results import Check, ComparisonOptions
from streamproc.insights.statistics.confidence_intervals import Estimate
from streamproc.insights.statistics.sequential_test import classify_change

_CONCLUSIONS = {"GO": "is ruled out", "NO-GO": "is established", "NOT_ENOUGH_DATA": "is neither shown nor ruled out"}


def check_rate(options: ComparisonOptions, basis: str, change: Estimate, remedy: str) -> Check:
    """`basis` names the compared traces. `remedy` says what would settle an undecided comparison."""
    outcome = classify_change(change, options.tolerance)
    detail = (
        f"From {options.baseline!r} to {options.candidate!r}, {basis}, the {options.rate_name} changes by "
        f"{format_change(change)}: a drop of more than {100 * options.tolerance:g} {_CONCLUSIONS[outcome]}"
    )
    return Check(
        name="pass-rate",
        outcome=outcome,
        detail=f"{detail}; {remedy}." if outcome == "NOT_ENOUGH_DATA" else f"{detail}.",
    )


def check_coverage(options: ComparisonOptions, missing_shares: Mapping[str, float]) -> Check:
    """Missing verdicts are not a random sample: long, late or unusual traces may be those that regressed."""
    version, share = max(missing_shares.items(), key=lambda item: item[1])
    limit = f"the limit is {100 * options.max_without_verdict:g}%"
    if share <= options.max_without_verdict:
        return Check(
            name="judge-coverage",
            outcome="GO",
            detail=f"At most {share:.1%} of a version's traffic has no verdict; {limit}.",
        )
    detail = (
        f"{share:.1%} of the traffic of {version!r} has no verdict, and {limit}; wait for the judge if traces are "
        "waiting, or find the reasons with `streamproc stats` and judge them with `streamproc replay --unjudged`."
    )
    return Check(name="judge-coverage", outcome="NOT_ENOUGH_DATA", detail=detail)


def build_undecided_check(detail: str) -> Check:
    return Check(name="pass-rate", outcome="NOT_ENOUGH_DATA", detail=detail)


def format_change(change: Estimate) -> str:
    value, low, high = (f"{round(100 * bound, 1) + 0:+.1f}" for bound in (change.value, change.low, change.high))
    return f"{value} points ({low} to {high})"


def format_hours(first_hour: str, last_hour: str) -> str:
    last = last_hour[11:] if first_hour[:10] == last_hour[:10] else last_hour.replace("T", " ")
    return f"{first_hour.replace('T', ' ')}:00 to {last}:59 UTC"
