"""The sampler's time for one trace, and simulated days under a daily budget.

python -m benchmarks.pacing
"""

import statistics
import time
from itertools import islice

import orjson

from benchmarks.traffic import SIZES, generate_trace_records
from streamproc.core.sampling import create_fixed_rate_sampler
from streamproc.quota.pacing import Pacer, PacingInputs
from streamproc.settings.budget import BudgetSettings
from tests.support.simulated_day import simulate_day

CAP_USD = 200
DAYS = 20
TRACES_A_DAY = 500_000


def measure_sampler_ns(sample):
    """Traces are freshly parsed, as the gate's are, so no string has its hash yet."""
    records, times = generate_trace_records(SIZES["0.6 KB"], 400_000), []
    while traces := [orjson.loads(body) for body, _ in islice(records, 200)]:
        started = time.thread_time_ns()
        for trace in traces:
            sample(trace)
        times.append((time.thread_time_ns() - started) / len(traces))
    return statistics.median(times)


def print_report(days):
    spends = [sum(day.spent_by_hour_usd) / CAP_USD for day in days]
    print(f"{len(days)} day(s) of {days[0].traces.total():,} traces: {min(spends):.1%} to {max(spends):.1%} of the cap")
    print(f"  longest wait {max(day.max_wait_s for day in days)} s")
    for version in ("stable", "canary"):
        judged = statistics.mean(day.verdicts[version] / day.traces[version] for day in days)
        covered = sum(
            day.estimates[version].low <= day.true_rates[version] <= day.estimates[version].high for day in days
        )
        error = statistics.mean(day.estimates[version].value - day.true_rates[version] for day in days)
        print(f"  {version}: {judged:.1%} judged, interval holds the truth on {covered}, mean error {error:+.2%}")


def main():
    print(f"auto: {measure_sampler_ns(Pacer(BudgetSettings(), PacingInputs(), 0).sample_trace):.0f} ns a trace")
    print(f"fixed rate: {measure_sampler_ns(create_fixed_rate_sampler(0.01)):.0f} ns a trace")
    settings = BudgetSettings(daily_budget_usd=CAP_USD)
    print_report([simulate_day(settings, TRACES_A_DAY, seed) for seed in range(DAYS)])
    print_report([simulate_day(settings, 10 * TRACES_A_DAY, DAYS)])


if __name__ == "__main__":
    main()
