"""Simulates reviewers who work through each queue, and times `calibrate`: `python -m benchmarks.calibration`."""

import argparse
import random
import shutil
import tempfile
import time
from pathlib import Path
from statistics import fmean

from streamproc import insights
from streamproc.annotations.carry_over import build_review_decision
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.stores import make_decisions, save_decisions, submit_test_review
from tests.support.traces import NOW

SHARES = {"PASS": 0.6, "REVIEW": 0.3, "FAIL": 0.1}
PASS_FRACTIONS = {"PASS": 0.97, "REVIEW": 0.3, "FAIL": 0.5}
TRUE_RATE = sum(SHARES[status] * PASS_FRACTIONS[status] for status in SHARES)
VERDICT_COUNT = 20_000
LABEL_COUNT = 300
PAGE_SIZE = 20


def open_sqlite_store(path):
    return open_store(StoreSettings(url=f"sqlite:///{path}"))


def simulate_reviews(store, queue, rng):
    """Return the corrected pass rate after `LABEL_COUNT` reviews from the front of `queue`."""
    for _ in range(LABEL_COUNT // PAGE_SIZE):
        reviews = [
            submit_test_review(store, entry.trace_id, "PASS" if rng.random() < PASS_FRACTIONS[entry.status] else "FAIL")
            for entry in insights.review_queue(store, queue=queue, limit=PAGE_SIZE).decisions
        ]
        save_decisions(store, reviews)
    return insights.calibrate(store).corrected_pass_rate


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=50)
    run_count, rng = parser.parse_args().runs, random.Random(0)
    decisions = [
        decision for status, share in SHARES.items() for decision in make_decisions(int(VERDICT_COUNT * share), status)
    ]
    with tempfile.TemporaryDirectory() as directory:
        template, copy = Path(directory, "template.db"), Path(directory, "copy.db")
        with open_sqlite_store(template) as store:
            store.setup()
            save_decisions(store, decisions)
        for queue in ("all", "audit"):
            rates = []
            for _ in range(run_count):
                with open_sqlite_store(shutil.copy(template, copy)) as store:
                    rates.append(simulate_reviews(store, queue, rng))
            rates = list(filter(None, rates))
            coverage = fmean(rate.low <= TRUE_RATE <= rate.high for rate in rates)
            width = fmean(rate.high - rate.low for rate in rates)
            print(
                f"{queue}: {100 * width:.1f} points wide, coverage {coverage:.0%} of {len(rates)} estimates", flush=True
            )
        details = {"reviewer": "Ana", "note": "", "drawn": True}
        for review_count in (1000, 10_000):
            with open_sqlite_store(shutil.copy(template, copy)) as store:
                reviewed = rng.sample(decisions, review_count)
                save_decisions(store, [build_review_decision(decision, "PASS", details, NOW) for decision in reviewed])
                start_s = time.process_time()
                insights.calibrate(store)
                print(f"calibrate on {review_count:,} reviews: {1000 * (time.process_time() - start_s):.0f} ms of CPU")


if __name__ == "__main__":
    main()
