"""Coverage of the pass rate's interval for sessions, and for periods that split reviewed or replayed run groups."""

import argparse
from functools import partial
from itertools import chain
from tempfile import TemporaryDirectory

from streamproc import insights
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support import clustered_traffic
from tests.support.stores import save_rollups

PERIOD = insights.Scope(since=clustered_traffic.PERIOD_ARGUMENTS[1], until=clustered_traffic.PERIOD_ARGUMENTS[3])
SESSIONS = clustered_traffic.generate_sessions
CASES = {
    "100 sessions of 8 turns": (partial(SESSIONS, session_count=100, turn_count=8), insights.Scope()),
    "40 sessions of 20 turns": (partial(SESSIONS, session_count=40, turn_count=20), insights.Scope()),
    "200 sessions of 8 turns, 25% judged": (
        partial(SESSIONS, session_count=200, turn_count=8, sample_rate=0.25),
        insights.Scope(),
    ),
    "60 inputs hourly, 3 of 8 hours reviewed": (clustered_traffic.generate_reviewed_suite, PERIOD),
    "60 inputs hourly, 3 of 8 hours replayed": (clustered_traffic.generate_replayed_suite, PERIOD),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    run_count = parser.parse_args().runs
    for name, (generate_decisions, scope) in CASES.items():
        with (
            TemporaryDirectory() as directory,
            open_store(StoreSettings(url=f"sqlite:///{directory}/store.db")) as store,
        ):
            store.setup()
            save_rollups(store, chain.from_iterable(map(generate_decisions, range(run_count))))
            estimates = [row.model_dump()["pass_rate"] for row in insights.stats(store, scope).rows]
        coverage, width = clustered_traffic.summarize_intervals(estimates)
        print(f"{name}: coverage {coverage:.1%}, mean width {100 * width:.1f} points", flush=True)


if __name__ == "__main__":
    main()
