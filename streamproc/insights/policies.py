"""Describes policies for display: by rule name and first date, and by the judges that scored their traces."""

from collections import Counter

from streamproc.common.result_model import Result
from streamproc.insights.scope import EVERYTHING, Scope, group_buckets, read_totals
from streamproc.store import Bucket, Store

_UNRECORDED_JUDGE = "unrecorded"


class PolicySummary(Result):
    rules: list[str]
    """The names of the rules that selected it. Empty for the default policy."""
    first_day: str
    """Of its oldest trace, whatever the query's filters."""
    label: str
    """The id, with `rules` and `first_day`."""
    note: str | None
    """Set if the verdicts in the query's scope come from several judges."""


def describe_policies(store: Store, scope: Scope = EVERYTHING) -> dict[str, PolicySummary]:
    """Return a summary of each policy that has traces in `scope`, by policy id."""
    return summarize_policies(store, scope, read_totals(store, scope))


def summarize_policies(store: Store, scope: Scope, scoped_buckets: list[Bucket]) -> dict[str, PolicySummary]:
    """`describe_policies` for a caller that has read the totals of `scope`."""
    all_buckets = scoped_buckets if scope == EVERYTHING else store.aggregates.get_daily_totals()
    all_by_policy = group_buckets(all_buckets, lambda bucket: bucket.policy_id)
    summaries = {}
    for policy_id, buckets in group_buckets(scoped_buckets, lambda bucket: bucket.policy_id).items():
        history = all_by_policy[policy_id] or buckets
        rules = sorted(_sum_counts(history, "rule:"))
        first_day = min(bucket.period[:10] for bucket in history)
        rule_text = f"rule{'s' * (len(rules) > 1)} {', '.join(rules)}, " if rules else ""
        summaries[policy_id] = PolicySummary(
            rules=rules,
            first_day=first_day,
            label=f"{policy_id} ({rule_text}since {first_day})",
            note=_describe_judges(buckets),
        )
    return summaries


def _describe_judges(buckets: list[Bucket]) -> str | None:
    counts = _sum_counts(buckets, "judge_id:")
    verdict_count = round(sum(bucket.totals.get("judged", 0) for bucket in buckets))
    if (unrecorded_count := verdict_count - counts.total()) > 0:
        counts[_UNRECORDED_JUDGE] = unrecorded_count
    if len(counts) < 2:
        return None
    judges = ", ".join(f"{judge_id} ({count:,})" for judge_id, count in sorted(counts.items()))
    return (
        f"This policy's verdicts come from {len(counts)} judges, because the judge changed while jobs waited: {judges}."
    )


def _sum_counts(buckets: list[Bucket], prefix: str) -> Counter[str]:
    """Return the positive sums of the totals whose names start with `prefix`, by the rest of the name."""
    counts = Counter[str]()
    for bucket in buckets:
        for name in [name for name in bucket.totals if name.startswith(prefix)]:
            counts[name.removeprefix(prefix)] += round(bucket.totals[name])
    return +counts
