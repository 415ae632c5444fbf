"""Prepares totals for drift detection, so that each application's history holds each of its traces once."""

from collections.abc import Mapping

from streamproc.insights.scope import group_buckets
from streamproc.store import Bucket


def find_version_owners(buckets: list[Bucket]) -> dict[tuple[str, str], str]:
    """Return the application of each prompt and model that only one application has run since version 1."""
    current = [bucket for bucket in buckets if bucket.totals.get("traces") and not _is_from_version_1(bucket)]
    return {
        version: group[0].application
        for version, group in group_buckets(current, _get_version).items()
        if len({bucket.application for bucket in group}) == 1
    }


def assign_applications(buckets: list[Bucket], owners: Mapping[tuple[str, str], str]) -> list[Bucket]:
    """Version 1 recorded no application, so without this an upgrade would leave drift without a baseline."""
    return [
        bucket._replace(application=owners.get(_get_version(bucket), "")) if _is_from_version_1(bucket) else bucket
        for bucket in buckets
    ]


def omit_replays(buckets: list[Bucket]) -> list[Bucket]:
    """Omit the buckets that only replays filled, where another policy counted the same period's live traffic."""
    live_keys = {_get_traffic_key(bucket) for bucket in buckets if _count_live_traces(bucket) > 0}
    return [
        bucket
        for bucket in buckets
        if not bucket.totals.get("replayed")
        or _count_live_traces(bucket) > 0
        or _get_traffic_key(bucket) not in live_keys
    ]


def _count_live_traces(bucket: Bucket) -> float:
    return bucket.totals.get("traces", 0) - bucket.totals.get("replayed", 0)


def _get_version(bucket: Bucket) -> tuple[str, str]:
    return bucket.prompt_version, bucket.model_version


def _get_traffic_key(bucket: Bucket) -> tuple[str, ...]:
    return bucket.application, bucket.period, *_get_version(bucket)


def _is_from_version_1(bucket: Bucket) -> bool:
    """Every later trace is either unclustered or in a cluster bin."""
    totals = bucket.totals
    return not (bucket.application or "unclustered_traces" in totals or any(name.startswith("bin:") for name in totals))
