"""Times each query on a SQLite store, which it first fills if the file does not exist.

python -m benchmarks.store_queries FILE [DECISIONS]
"""

import random
import statistics
import sys
import time
from datetime import datetime
from itertools import islice
from pathlib import Path

from streamproc import insights
from streamproc.core.aggregation.aggregator import Aggregator
from streamproc.core.contracts.records import format_time
from streamproc.core.contribution import build_contribution
from streamproc.insights import Scope
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.stores import get_superseded_contribution, pair_with_json, submit_test_review
from tests.support.traces import make_decision

DAYS = 30
SAMPLE_RATE = 0.1
RUNS_PER_GROUP = 5
REVIEW_COUNT = 1200
PASS_RATES = {"v1": 0.88, "v2": 0.9, "v3": 0.9, "v4": 0.82}
MODELS = ("nova-pro", "nova-lite")


def generate_decisions(count, now_s):
    """Four prompt versions, of which v1 is retired after a week, on two models. One trace in twenty fails a gate."""
    rng = random.Random(1)
    kinds = {"UNJUDGED": 0, "PASS": 0.9, "FAIL": 0.3, "REVIEW": 0.6}
    templates = {status: make_decision(status, score, SAMPLE_RATE) for status, score in kinds.items()}
    slow = make_decision(total_latency_ms=12_000)
    for number in range(count):
        if number % RUNS_PER_GROUP == 0:
            prompt = rng.choice(list(PASS_RATES)[number > count * 7 / DAYS :])
            names = {"run_group_id": f"group-{number}", "prompt_version": prompt, "model_version": rng.choice(MODELS)}
            is_sampled = rng.random() < SAMPLE_RATE
        pass_rate = PASS_RATES[prompt]
        [status] = (
            rng.choices(["PASS", "REVIEW", "FAIL"], [pass_rate, 0.03, 0.97 - pass_rate]) if is_sampled else ["UNJUDGED"]
        )
        decision = templates[status] | {"total_latency_ms": rng.randrange(300, 6000)}
        timestamp = format_time(now_s - DAYS * 86_400 * (1 - number / count))
        times = dict.fromkeys(("timestamp", "received_at", "eval_timestamp"), timestamp)
        yield (slow if rng.random() < 0.05 else decision) | names | times | {"trace_id": f"trace-{number}"}


def populate_store(store, count):
    rollups = {}

    def save_batch(decisions, load_group):
        aggregator = Aggregator(load_group, rollups.get)
        for decision in decisions:
            aggregator.replace_contribution(
                decision["policy_id"], get_superseded_contribution(decision), build_contribution(decision)
            )
        written_s = min(datetime.fromisoformat(decisions[-1]["eval_timestamp"]).timestamp(), time.time())
        changed = aggregator.collect_changed_rollups(written_s, "benchmark")
        rollups.update(changed)
        store.decisions.put_decisions(pair_with_json(decisions))
        store.aggregates.put_run_groups(pair_with_json(aggregator.collect_changed_groups(written_s)))
        store.aggregates.put_rollups(pair_with_json(changed.values()))

    decisions = generate_decisions(count, time.time())
    while batch := list(islice(decisions, 2000 * RUNS_PER_GROUP)):
        save_batch(batch, lambda *_: None)
    reviews, rng = [], random.Random(2)
    for _ in range(2):
        for waiting in insights.review_queue(store, limit=REVIEW_COUNT // 2).decisions:
            pass_probability = {"PASS": 0.95, "FAIL": 0.15, "REVIEW": 0.5}[waiting.status]
            reviews.append(
                submit_test_review(store, waiting.trace_id, "PASS" if rng.random() < pass_probability else "FAIL")
            )
    save_batch(reviews, store.aggregates.get_run_group)


def build_queries(store):
    [group] = insights.list_run_groups(store, limit=1).groups
    second_page = insights.list_decisions(store).next_cursor
    return {
        "stats": lambda: insights.stats(store),
        "stats, last 7 days": lambda: insights.stats(store, Scope(since="7d")),
        "timeline by day": lambda: insights.timeline(store),
        "timeline by hour, 7 days": lambda: insights.timeline(store, Scope(since="7d"), step="hour"),
        "compare": lambda: insights.compare(store, "v3", "v4"),
        "drift": lambda: insights.drift(store),
        "decisions": lambda: insights.list_decisions(store),
        "decisions, next page": lambda: insights.list_decisions(store, cursor=second_page),
        "decisions of a retired version": lambda: insights.list_decisions(store, Scope(prompt_version="v1")),
        "decisions of an unknown version": lambda: insights.list_decisions(store, Scope(prompt_version="none")),
        "decisions by reason": lambda: insights.list_decisions(store, reason="gate_failed:LATENCY_SLA"),
        "high variance": lambda: insights.high_variance(store),
        "review queue": lambda: insights.review_queue(store),
        "unstable groups": lambda: insights.list_run_groups(store),
        "groups of a retired version": lambda: insights.list_run_groups(store, Scope(prompt_version="v1")),
        "one group": lambda: insights.run_group(store, group.run_group_id, group.policy_id),
        "one trace": lambda: insights.trace_history(store, "trace-7"),
        "calibrate": lambda: insights.calibrate(store),
    }


def measure_cpu_ms(query):
    start = time.process_time()
    query().model_dump_json()
    return 1000 * (time.process_time() - start)


def main(name, count=1_000_000):
    path = Path(name).absolute()
    with open_store(StoreSettings(url=f"sqlite:///{path}")) as store:
        if not path.exists():
            populate_store(store, int(count))
        print(f"{insights.stats(store, by='policy').rows[0].traces:,} traces, {path.stat().st_size / 1e6:,.0f} MB")
        for title, query in build_queries(store).items():
            print(f"{title:32} {statistics.median(measure_cpu_ms(query) for _ in range(5)):6.1f} ms of CPU")


if __name__ == "__main__":
    main(*sys.argv[1:])
