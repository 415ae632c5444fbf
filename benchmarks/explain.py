"""How often `explain` ranks a planted 15-point fall first among 200 slices, and reports a cause when there is none.

python -m benchmarks.explain [RUNS]
"""

import sys

from tests.support.sliced_traffic import TENANTS, TOOLS, Traffic, find_first_cause

CASES = {
    "a tenant with 600 traces a side": (Traffic(600), TENANTS[0]),
    "a tenant with 300 traces a side": (Traffic(300), TENANTS[0]),
    "a tool with 570 traces a side": (Traffic(), TOOLS[0]),
    "none": (Traffic(), None),
    "none, 20% judged, sessions of 5": (Traffic(600, 150, sample_rate=0.2, turns_per_session=5), None),
    "none, but all slices fall 5 points": (Traffic(overall_fall=0.05), None),
}


def main(run_count="100"):
    seeds = range(int(run_count))
    for name, (traffic, planted) in CASES.items():
        correct_count = sum(find_first_cause(seed, traffic, planted) == planted for seed in seeds)
        print(f"Planted in {name:36}correct in {correct_count} of {len(seeds)} runs", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
