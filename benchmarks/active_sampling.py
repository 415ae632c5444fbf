"""Measure what risk scores add to the pass rate's interval, through the real pacer, totals and statistics.

`labelled TRACES LABELS` uses the risk model's held-out scores, with the labels as the judge. `simulated` uses
generated scores, also useless ones. `compare` measures the release gate's errors when scores cannot see a change.
"""

import argparse
from functools import partial
from pathlib import Path
from statistics import fmean

from benchmarks.risk_model import compute_held_out_scores
from tests.support import scored_traffic
from tests.support.scored_traffic import create_population, draw_outcomes, measure_intervals, remove_scores

TRACE_COUNT = 5000
TOLERANCE = 0.05


def report_case(name, draw, true_rate, run_count, **options) -> None:
    """Uniform sampling gets fewer runs, because its mean width is all that is needed."""
    active = measure_intervals(draw, true_rate, run_count, **options)
    uniform = measure_intervals(lambda rng: remove_scores(draw(rng)), true_rate, run_count // 5, **options)
    print(
        f"{name}, {true_rate:.1%} pass: width {100 * active.width:.2f} against {100 * uniform.width:.2f} points, "
        f"coverage {active.coverage:.1%}, bias {100 * active.bias:+.2f} points, "
        f"{active.verdict_count:.0f} against {uniform.verdict_count:.0f} verdicts, evidence per call "
        f"{(uniform.width / active.width) ** 2 * uniform.verdict_count / active.verdict_count:.2f}",
        flush=True,
    )


def measure_scores(name: str, rows: list[dict], run_count: int) -> None:
    outcomes = [(row["risk_score"], row["faithful"]) for row in rows]
    true_rate = fmean(is_passed for _, is_passed in outcomes)
    report_case(name, lambda rng: rng.choices(outcomes, k=TRACE_COUNT), true_rate, run_count)


def measure_labelled(arguments: argparse.Namespace) -> None:
    measure_scores(arguments.traces.name, compute_held_out_scores(arguments.traces, arguments.labels), arguments.runs)


def measure_simulated(arguments: argparse.Namespace) -> None:
    scores = create_population(-3.5)
    rate, draw = 1 - fmean(scores), partial(draw_outcomes, scores=scores, count=TRACE_COUNT)
    draw_sessions = partial(scored_traffic.draw_sessions, scores=scores, count=TRACE_COUNT, turn_count=5)
    cases = {
        "calibrated": (draw, rate, {}),
        "useless": (lambda rng: scored_traffic.shuffle_scores(rng, draw(rng)), rate, {}),
        "hidden": (partial(draw, hidden_failure_rate=0.05), 0.95 * rate, {}),
        "mixed": (lambda rng: scored_traffic.mix_models(draw(rng)), rate, {}),
        "sessions": (draw_sessions, rate, {"turn_count": 5, "sample_rate": 0.1}),
    }
    for name in arguments.cases or cases:
        draw_case, true_rate, options = cases[name]
        report_case(name, draw_case, true_rate, arguments.runs, **options)


def measure_compare(arguments: argparse.Namespace) -> None:
    """Each change is exactly the tolerance, where either answer counts as an error."""
    scores = create_population(-3.5)
    draw = partial(draw_outcomes, scores=scores, count=500)
    draw_hidden = partial(draw, hidden_failure_rate=TOLERANCE / (1 - fmean(scores)))
    traffic = scored_traffic.ScoredTraffic(sample_rate=0.2)
    runs = [
        scored_traffic.list_polled_outcomes(traffic, draw, draw_hidden, 15, TOLERANCE) for _ in range(arguments.runs)
    ]
    for outcome in ("GO", "NO-GO"):
        print(f"{outcome} at any poll: {fmean(outcome in polls for polls in runs):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    commands = parser.add_subparsers(required=True)
    labelled, simulated, compare = map(commands.add_parser, ("labelled", "simulated", "compare"))
    labelled.add_argument("traces", type=Path)
    labelled.add_argument("labels", type=Path)
    simulated.add_argument("cases", nargs="*")
    for command, measure in ((labelled, measure_labelled), (simulated, measure_simulated), (compare, measure_compare)):
        command.set_defaults(measure=measure)
    arguments = parser.parse_args()
    arguments.measure(arguments)


if __name__ == "__main__":
    main()
