from collections import Counter, defaultdict

import orjson
import pytest

from streamproc.core.aggregation.series_limiter import OVERFLOW_NAME, SeriesLimiter
from streamproc.core.limits import NEW_SERIES_ALLOWANCE


class LimitedTotals:
    """The trace counts of one partition, by rollup key."""

    def __init__(self):
        self.state, self.counts = {}, Counter()
        self._limiter = SeriesLimiter(
            lambda name: orjson.loads(self.state.get(name, b"null")),
            lambda name, value: self.state.update({name: orjson.dumps(value)}),
            self.counts.__contains__,
        )

    def add_traces(self, hour, series_names, trace_count=1):
        """`series_names` holds pairs of prompt version and application."""
        changes = {
            ("policy", prompt, "model", str(hour), application): defaultdict(int, traces=trace_count)
            for prompt, application in series_names
        }
        for key, totals in self._limiter.route_changes(changes, hour * 3600).items():
            self.counts[key] += totals["traces"]

    def count_traces(self, prompt_version):
        return {key[3]: count for key, count in self.counts.items() if key[1] == prompt_version}


@pytest.mark.parametrize(("traces_per_id", "max_rollups"), [(1, 160), (4, 270)])
@pytest.mark.parametrize("flooded_field", ["prompt_version", "application"])
def test_flood_creates_few_rollups_and_canary_is_complete(flooded_field, traces_per_id, max_rollups):
    totals = LimitedTotals()
    for hour in range(24):
        ids = [f"request-{hour}-{number}" for number in range(200)]
        names = [(name, "shop") if flooded_field == "prompt_version" else ("v1", name) for name in ids]
        totals.add_traces(hour, names, traces_per_id)
        if hour >= 18:
            totals.add_traces(hour, [("canary", "shop")])

    assert totals.count_traces("canary") == {str(hour): 1 for hour in range(18, 24)}
    assert totals.counts.total() == 24 * 200 * traces_per_id + 6
    assert len(totals.counts) <= max_rollups


def test_allowance_recovers_after_a_flood():
    totals = LimitedTotals()
    totals.add_traces(0, [(f"request-{number}", "") for number in range(2 * NEW_SERIES_ALLOWANCE)])
    totals.add_traces(7 * 24, [("single", "")])

    assert totals.count_traces(OVERFLOW_NAME) == {"0": NEW_SERIES_ALLOWANCE}
    assert totals.count_traces("single") == {"168": 1}
