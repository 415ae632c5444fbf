"""Simulated sessions and hourly suites. Each repetition is one application, so one `stats` call reports them all."""

import random
from collections.abc import Iterator

from streamproc.core.contribution import build_supersedes_field
from tests.support.traces import make_decision

PASS_RATE = 0.8
QUERIED_HOURS = range(3, 6)
PERIOD_ARGUMENTS = ("--since", "2026-08-04T03:00", "--until", "2026-08-04T06:00")
_TEMPLATES = {
    status: make_decision(status, run_group_id="") | {"judge_result": None}
    for status in ("PASS", "FAIL", "REVIEW", "UNJUDGED")
}


def _make_run(status, repetition, hour, **fields):
    timestamp = f"2026-08-04T{hour:02}:00:00Z"
    return _TEMPLATES[status] | {"application": f"repetition-{repetition}", "timestamp": timestamp} | fields


def _draw_outcomes(rng, count, correlation):
    """Return `count` uniform numbers. Any two are equal with the probability `correlation`."""
    shared = rng.random()
    return [shared if rng.random() < correlation**0.5 else rng.random() for _ in range(count)]


def generate_sessions(repetition, session_count, turn_count, sample_rate=1.0) -> Iterator[dict]:
    """Turns of one session have a correlation of 0.3, and span two hours."""
    rng = random.Random(repetition)
    for session in range(session_count):
        is_sampled = rng.random() < sample_rate
        for turn, outcome in enumerate(_draw_outcomes(rng, turn_count, 0.3)):
            status = ("PASS" if outcome < PASS_RATE else "FAIL") if is_sampled else "UNJUDGED"
            yield _make_run(status, repetition, turn % 2, session_id=f"{repetition}-{session}", sample_rate=sample_rate)


def generate_reviewed_suite(repetition, input_count=60, hour_count=8) -> Iterator[dict]:
    """The judge leaves 30% in REVIEW. Only `QUERIED_HOURS` are reviewed, and then pass at `PASS_RATE`."""
    rng, reviews = random.Random(repetition), []
    for index in range(input_count):
        for hour, outcome in enumerate(_draw_outcomes(rng, hour_count, 0.9)):
            status = "PASS" if outcome < 0.65 else "REVIEW" if outcome < 0.95 else "FAIL"
            yield (run := _make_run(status, repetition, hour, run_group_id=f"{repetition}-{index}"))
            if status == "REVIEW" and hour in QUERIED_HOURS:
                reviews.append(make_review(run, "PASS" if outcome < PASS_RATE else "FAIL"))
    yield from reviews


def generate_replayed_suite(repetition, input_count=60, hour_count=8) -> Iterator[dict]:
    """Inputs are sampled at 25%, and `QUERIED_HOURS` are then replayed at a rate of 1."""
    rng, replays = random.Random(repetition), []
    for index in range(input_count):
        is_sampled, fields = rng.random() < 0.25, {"run_group_id": f"{repetition}-{index}"}
        for hour, outcome in enumerate(_draw_outcomes(rng, hour_count, 0.9)):
            status = "PASS" if outcome < PASS_RATE else "FAIL"
            yield (run := _make_run(status if is_sampled else "UNJUDGED", repetition, hour, sample_rate=0.25, **fields))
            if hour in QUERIED_HOURS:
                replays.append(_make_run(status, repetition, hour, supersedes=build_supersedes_field(run), **fields))
    yield from replays


def make_review(decision, status):
    return decision | {
        "overall_status": status,
        "reasons": [],
        "revision": decision["revision"] + 1,
        "review": {"reviewer": "kim", "note": ""},
        "judge_status": decision.get("judge_status") or decision["overall_status"],
        "supersedes": build_supersedes_field(decision),
    }


def summarize_intervals(estimates):
    """Return the fraction of the intervals that cover `PASS_RATE`, and their mean width."""
    coverage = sum(estimate["low"] <= PASS_RATE <= estimate["high"] for estimate in estimates) / len(estimates)
    return coverage, sum(estimate["high"] - estimate["low"] for estimate in estimates) / len(estimates)
