"""Selects the one policy and the one application under which two versions are compared."""

import shlex
from collections.abc import Iterable

from streamproc.common.escaping import escape_line
from streamproc.insights.comparison.results import ComparisonOptions
from streamproc.insights.scope import Scope, group_buckets
from streamproc.store import Bucket, InvalidQuery

_MAX_LISTED_NAMES = 20


class PolicyMismatch(InvalidQuery):
    """The versions were evaluated under different policies. The message names the replay that would align them."""


def select_policy(baseline: list[Bucket], candidate: list[Bucket], scope: Scope, options: ComparisonOptions) -> str:
    """Select among the policies of the candidate's last day, so that the outcome never depends on a replaced one."""
    last_day = max(bucket.period[:10] for bucket in candidate)
    current = {bucket.policy_id for bucket in candidate if bucket.period[:10] == last_day}
    baseline_policies = {bucket.policy_id for bucket in baseline}
    shared = sorted(current & baseline_policies)
    if len(shared) == 1:
        return shared[0]
    application = select_application(
        [bucket for bucket in baseline + candidate if not shared or bucket.policy_id in shared], allow_unnamed=True
    )
    if shared:
        raise InvalidQuery(
            f"both versions ran under several policies: choose one of {', '.join(shared)} with --policy-id, "
            "or give a --since after the policy changed"
        )
    filters = {"prompt": scope.prompt_version, "model": scope.model_version, "application": application or None}
    filters[options.by] = options.baseline
    replay = [
        *("--since", min(bucket.period[:10] for bucket in baseline)),
        *(f"--{name}={value}" for name, value in filters.items() if value is not None),
        *("--policy-id", min(current), "--unjudged", "--sample-rate", "live"),
    ]
    cost_usd = max(
        sum(bucket.totals.get("judge_cost_usd", 0) for bucket in group)
        for group in group_buckets(baseline, lambda bucket: bucket.policy_id).values()
    )
    raise PolicyMismatch(
        f"{options.baseline!r} was judged under the policy {', '.join(sorted(baseline_policies))} and "
        f"{options.candidate!r} under {', '.join(sorted(current))}, so their rates cannot be compared. A replay "
        f"aligns them. It judges the traces that live traffic judged, which cost ${cost_usd:,.2f} then, and makes no "
        "judge call if only gates or thresholds changed; --dry-run estimates it. For traces from files, run "
        "`streamproc evaluate --save` on them again under the candidate's policy. For traces from Kafka, run this with "
        f"that policy set: streamproc replay {escape_line(shlex.join(replay))}"
    )


def select_application(buckets: list[Bucket], allow_unnamed: bool = False) -> str:
    """`allow_unnamed` ignores totals without an application, such as version 1's, which a replay assigns to one."""
    applications = {bucket.application for bucket in buckets}
    if len(applications - {""} if allow_unnamed else applications) > 1:
        raise InvalidQuery(
            f"the versions occur in several applications: choose one of {format_names(applications)} with --application"
        )
    return max(applications)


def filter_latest_series(buckets: list[Bucket]) -> list[Bucket]:
    """Return the buckets of the policy and application that were used last."""
    return max(
        group_buckets(buckets, lambda bucket: (bucket.policy_id, bucket.application)).values(),
        key=lambda group: max(bucket.period for bucket in group),
        default=[],
    )


def format_names(names: Iterable[str]) -> str:
    return ", ".join(map(repr, sorted(names)[:_MAX_LISTED_NAMES]))
