"""CPU time of `streamproc report check`, and of each step on a large claims report: `python -m benchmarks.reports`."""

import argparse
import gc
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from streamproc import reports

RUN_COUNT = 15
SMALL_REPORTS = {
    "rubric": reports.RubricReport(categories=[reports.CategoryResult(category="tone", score="pass")]),
    "claims": reports.ClaimsReport(claims=[reports.Claim(id="c1", verdict="verified")]),
    "summary": reports.SummaryReport(teams=[reports.Team(id="qa", status="GO")]),
}


def make_claim(number: int, count: int) -> dict[str, Any]:
    """A third each: cited, derived in one chain that runs against the list's order, and disputed."""
    common = {"id": f"c{number}", "text": f"Line {number} carried {number * 7:,} people.", "category": "statistical"}
    if number % 3 == 0:
        source = {"url": f"https://example.org/{number}", "sourceType": "api", "quotedText": f"{number * 7:,} trips"}
        validation = {"type": "external", "external": source}
        return common | {"verdict": "verified", "validation": validation, "statistical": {"value": number * 7}}
    if number % 3 == 1:
        derived = {"sourceClaimIds": [f"c{number + 3}" if number + 3 < count else "c0"]}
        return common | {"verdict": "verified", "validation": {"type": "derived", "derived": derived}}
    evidence = {
        "stance": "disputes",
        "sourceRef": "timetable",
        "quote": "The line “closed” in 2019, and did not reopen.",
    }
    return common | {"verdict": "contradicted", "evidence": [evidence]}


def measure_cpu_seconds(step: Callable[[], object]) -> float:
    gc.collect()
    start = time.process_time()
    step()
    return time.process_time() - start


def time_steps(count: int) -> dict[str, float]:
    text = json.dumps({"claims": [make_claim(number, count) for number in range(count)]})
    seconds = {"read": measure_cpu_seconds(partial(reports.parse_report, text))}
    report = reports.ClaimsReport.from_json(text)
    steps = {"finalize": report.finalize, "lint": partial(reports.lint_claims, report)}
    steps |= {name: partial(reports.render, report, name) for name in ("html", "markdown", "terminal", "json")}
    return seconds | {name: measure_cpu_seconds(step) for name, step in steps.items()}


def time_check(text: str) -> float:
    command = [sys.executable, "-m", "streamproc", "report", "check"]
    before = os.times()
    subprocess.run(command, input=text, text=True, check=True, stdout=subprocess.DEVNULL)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--claims", type=int, nargs="+", default=[5_000, 50_000])
    arguments = parser.parse_args()
    for kind, report in SMALL_REPORTS.items():
        median = statistics.median(time_check(report.finalize().to_json()) for _ in range(RUN_COUNT))
        print(f"check on a small {kind} report: {median:.2f} s")
    for count in arguments.claims:
        print(f"{count} claims:", ", ".join(f"{name} {seconds:.2f} s" for name, seconds in time_steps(count).items()))


if __name__ == "__main__":
    main()
