"""How often the release gate, the pass rate's interval and drift are wrong, in simulation.

python -m benchmarks.release_gate [RUNS [situations|power|drift|gate|intervals]...]
"""

import sys

from tests.support.release_situations import (
    SITUATIONS,
    compute_cyclic_rate,
    compute_sliding_rate,
    list_alerting_days,
    measure_go_rate,
    measure_paired_outcomes,
    measure_situation,
)
from tests.support.simulation import Version, measure_coverage, measure_outcome_rate

REPEATED = {"runs": 10, "repeat_probability": 0.9, "gate_failure_rate": 0.05}
GATE = {
    "equal at 90%": ("NO-GO", Version(0.9), Version(0.9), 5000, 100),
    "equal at 50%, in batches of 5": ("NO-GO", Version(0.5), Version(0.5), 300, 5),
    "90% to 87.9%": ("GO", Version(0.9), Version(0.879), 5000, 100),
    "99% to 96.9%, in batches of 20": ("GO", Version(0.99), Version(0.969), 1500, 20),
    "2.1 points down, 10 runs an input": ("GO", Version(0.9, **REPEATED), Version(0.878, **REPEATED), 3000, 100),
    "90% to 87.9%, sampled at 100% and 5%": ("GO", Version(0.9), Version(0.879, sample_rates=(1, 0.05)), 3000, 100),
    "90% to 80%": ("NO-GO", Version(0.9), Version(0.8), 1500, 50),
}
INTERVALS = {
    "98% unsampled, 5% fail a gate": (Version(0.85, 0.05, (0.02,)), 10_000),
    "10 runs an input": (Version(0.85, **REPEATED), 1000),
    "sampled at 100% and 5%": (Version(0.85, 0.05, (1, 0.05)), 1000),
}


def report_situations(runs):
    for title, situation in SITUATIONS.items():
        wrong_rate, coverage = measure_situation(situation, runs)
        covered = f", covered in {coverage:.1%}" if situation.is_covered else ""
        print(f"{title:40} {situation.wrong_outcome:5} at any poll in {wrong_rate:.1%} of runs{covered}", flush=True)


def report_power(runs):
    print(f"equal at 90%: GO within 5,500 traces a side in {measure_go_rate(runs):.1%} of runs")
    for candidate_rate in (0.8, 0.879, 0.881):
        print(
            f"200 paired inputs, 90% to {candidate_rate:.1%}:",
            dict(measure_paired_outcomes(0.9, candidate_rate, 0.3, 10 * runs)),
        )


def report_drift(_):
    for traces_per_hour in (4600, 200):
        cycle_days = list_alerting_days(compute_cyclic_rate, traces_per_hour)
        slide_days = list_alerting_days(compute_sliding_rate, traces_per_hour, day_count=14)
        print(
            f"{traces_per_hour} an hour: a daily cycle alerts on days {cycle_days}, a slide on {slide_days}", flush=True
        )


def report_gate(runs):
    for title, (outcome, baseline, candidate, traces, batch) in GATE.items():
        fraction = measure_outcome_rate(outcome, baseline, candidate, traces, batch, runs)
        print(f"{title:40} {outcome:5} within {traces:6,} traces a side in {fraction:6.1%} of runs", flush=True)


def report_intervals(runs):
    for title, (version, traces) in INTERVALS.items():
        print(f"{title:40} the interval holds the truth in {measure_coverage(version, traces, runs):.1%} of runs")


def main(runs=400, *sections):
    reports = {
        "situations": report_situations,
        "power": report_power,
        "drift": report_drift,
        "gate": report_gate,
        "intervals": report_intervals,
    }
    for section in sections or reports:
        reports[section](int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
