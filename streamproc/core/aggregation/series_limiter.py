"""Bounds the number of series that have rollups, so that a request id in a version cannot create one for each trace.

A series is a policy, a prompt version, a model version and an application. The more series were admitted recently, the
more traces a new one needs. Until it has them it is totalled under `OVERFLOW_NAME`; then its totals move to its own
rollups, so a real version is complete even during a flood.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import orjson
from xxhash import xxh32_intdigest

from streamproc.core.aggregation.aggregator import RollupChanges, RollupKey
from streamproc.core.contracts.records import Totals
from streamproc.core.limits import NEW_SERIES_ALLOWANCE

OVERFLOW_NAME = "(other)"
_HALF_LIFE_S = 7 * 86_400
# A fixed-size hash table. The totals of a candidate that a collision evicts stay under `OVERFLOW_NAME`.
_CANDIDATE_SLOT_COUNT = 65_536
_SERIES, _APPLICATION, _CANDIDATE, _RECENT_COUNT = b"s", b"a", b"c", b"admitted"

_Series: TypeAlias = tuple[str, str, str, str]
_TotalsByHour: TypeAlias = Mapping[str, Mapping[str, float]]


class SeriesLimiter:
    """`load_state(name)` returns the JSON value that `save_state(name, value)` stored, or None."""

    def __init__(
        self,
        load_state: Callable[[bytes], Any],
        save_state: Callable[[bytes, Any], None],
        has_rollup: Callable[[RollupKey], bool],
    ) -> None:
        self._load_state = load_state
        self._save_state = save_state
        self._has_rollup = has_rollup

    def route_changes(self, changes: RollupChanges, now_s: float) -> RollupChanges:
        """Return `changes` under the keys of the rollups that receive them. The sum of all totals is unchanged."""
        routed: RollupChanges = {}
        candidates: defaultdict[_Series, dict[str, Totals]] = defaultdict(dict)
        for key, totals in changes.items():
            series = (*key[:3], key[4])
            if self._load_state(_SERIES + orjson.dumps(series)) or self._has_rollup(key):
                _add_hours(routed, series, {key[3]: totals})
            else:
                candidates[series][key[3]] = totals
        for series in sorted(candidates, key=lambda series: -_count_runs(candidates[series])):
            self._route_candidate(routed, series, candidates[series], now_s)
        return routed

    def _route_candidate(self, routed: RollupChanges, series: _Series, new: _TotalsByHour, now_s: float) -> None:
        name, application = orjson.dumps(series), series[3]
        slot = _CANDIDATE + b"%x" % (xxh32_intdigest(name) % _CANDIDATE_SLOT_COUNT)
        stored_name, overflow_application, earlier = self._load_state(slot) or ("", "", {})
        if stored_name != name.decode():
            is_known = self._load_state(_APPLICATION + application.encode())
            overflow_application, earlier = application if is_known else OVERFLOW_NAME, {}
        overflow = (series[0], OVERFLOW_NAME, OVERFLOW_NAME, overflow_application)
        combined: RollupChanges = {}
        _add_hours(combined, series, earlier)
        _add_hours(combined, series, new)
        by_hour = {key[3]: totals for key, totals in combined.items()}
        if self._admit_series(_count_runs(by_hour), now_s):
            self._save_state(_SERIES + name, True)
            self._save_state(_APPLICATION + application.encode(), True)
            _add_hours(routed, overflow, earlier, -1)
            _add_hours(routed, series, by_hour)
        else:
            _add_hours(routed, overflow, new)
            # Floats, because orjson rejects an integer over 64 bits.
            pending = {hour: {k: float(v) for k, v in totals.items() if v} for hour, totals in by_hour.items()}
            self._save_state(slot, (name.decode(), overflow_application, pending))

    def _admit_series(self, run_count: float, now_s: float) -> bool:
        recent_count, updated_s = self._load_state(_RECENT_COUNT) or (0, now_s)
        recent_count *= 0.5 ** (max(now_s - updated_s, 0) / _HALF_LIFE_S)
        # A correction alone has no runs, and is admitted like a single run.
        if max(run_count, 1) <= (round(recent_count) // NEW_SERIES_ALLOWANCE) ** 2:
            return False
        self._save_state(_RECENT_COUNT, (recent_count + 1, now_s))
        return True


def _count_runs(by_hour: _TotalsByHour) -> float:
    return sum(totals.get(name, 0) for totals in by_hour.values() for name in ("traces", "waiting", "lost"))


def _add_hours(changes: RollupChanges, series: _Series, by_hour: _TotalsByHour, sign: int = 1) -> None:
    for hour, totals in by_hour.items():
        target = changes.setdefault((*series[:3], hour, series[3]), defaultdict(int))
        for name, amount in totals.items():
            target[name] += sign * amount
