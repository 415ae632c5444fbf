"""Weeks of independent traces in milliseconds: the aggregator's totals of one trace, times a random count."""

import random
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta
from functools import cache

from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contracts.records import LOST, WAITING
from streamproc.core.contribution import build_contribution
from streamproc.store import Bucket
from tests.support.stores import pair_with_json
from tests.support.traces import make_decision

START = datetime(2026, 7, 1, tzinfo=UTC)


@cache
def get_unit_totals(kind, sample_rate, /, **overrides):
    """`kind` is a status, a reason for UNJUDGED, `crashed`, or a review such as `REVIEW>PASS`."""
    fields = {"sample_rate": sample_rate, "run_group_id": ""}
    judge_status, _, status = kind.rpartition(">")
    if kind == "crashed":
        run = build_contribution(make_decision(error={"type": "Timeout", "message": "timed out"}, **fields))
    elif status in ("PASS", "FAIL", "REVIEW"):
        run = build_contribution(make_decision(status, **fields))
        run = run._replace(reviewed=bool(judge_status), judge_status=judge_status or None)
    else:
        run = build_contribution(make_decision("UNJUDGED", **fields))
        run = run._replace(status=kind) if kind in (LOST, WAITING) else run._replace(reasons=[kind])
    aggregator = Aggregator(lambda *_: None, lambda _: None)
    aggregator.replace_contribution("policy", None, run._replace(**overrides))
    [rollup] = aggregator.collect_changed_rollups(0, "simulation").values()
    return rollup["totals"]


class HourlyTraffic:
    """Stands in for a store, or is saved to one. Hours are counted from `START`, and the clock is at the latest."""

    def __init__(self, seed=0):
        self.rng = random.Random(seed)
        self.aggregates = self
        self._hourly = defaultdict(lambda: defaultdict(Counter))
        self._daily = defaultdict(Counter)
        self._last_hour = 0

    def add_counts(self, hour, version, counts, sample_rate=1, overrides=None, **series):
        """`overrides` replace fields of each trace's contribution."""
        for kind, count in counts.items():
            self.add_totals(hour, version, get_unit_totals(kind, sample_rate, **overrides or {}), count, **series)

    def add_totals(self, hour, version, totals, count=1, model="m", policy="p", application=""):
        self._last_hour = max(self._last_hour, hour)
        period = (START + timedelta(hours=hour)).isoformat()[:13]
        hourly = self._hourly[period[:10]][policy, version, model, period, application]
        daily = self._daily[policy, version, model, period[:10], application]
        for name, amount in totals.items():
            hourly[name] += amount * count
            daily[name] += amount * count

    def add_traces(self, hour, version, count, shares, **series):
        """`shares` is a pass rate, or the probability of each kind of trace other than FAIL."""
        counts, remaining_share, draw = {}, 1, self.rng.random
        for kind, share in (shares if isinstance(shares, dict) else {"PASS": shares}).items():
            probability = share / remaining_share
            counts[kind] = len([None for _ in range(count) if draw() < probability])
            count, remaining_share = count - counts[kind], remaining_share - share
        self.add_counts(hour, version, counts | {"FAIL": count}, **series)

    def save_rollups(self, store, omitted_prefixes=()):
        names = ("policy_id", "prompt_version", "model_version", "hour", "application")
        rollups = [
            dict(zip(names, key, strict=True))
            | {"hour": f"{key[3]}:00:00Z", "writer": f"test-{key[4]}", "sequence": 1, "updated_at": ""}
            | {"totals": {name: total for name, total in totals.items() if not name.startswith(omitted_prefixes)}}
            for hours in self._hourly.values()
            for key, totals in hours.items()
        ]
        assert not store.aggregates.put_rollups(pair_with_json(rollups))

    def clock(self):
        return START.timestamp() + 3600 * self._last_hour + 3599

    def get_daily_totals(self, first_day="", last_day="9999"):
        return _build_buckets((key, totals) for key, totals in self._daily.items() if first_day <= key[3] <= last_day)

    def get_hourly_totals(self, days):
        return _build_buckets(item for day in days for item in self._hourly[day].items())


def _build_buckets(items):
    return [Bucket(*key[:4], dict(totals), key[4]) for key, totals in items]
