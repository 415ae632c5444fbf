"""Tests every slice and reason, and keeps those that stand out under a Bonferroni correction."""

from collections.abc import Iterator, Mapping
from math import erfc, sqrt
from typing import NamedTuple

from streamproc.archive.queries.slice_bins import REASON
from streamproc.insights.explanation.results import MEASURE_NAMES, Cause, Measure, RateMeasure
from streamproc.insights.statistics.binned_rates import BinSums, compute_contrast_z, compute_difference_z
from streamproc.insights.statistics.confidence_intervals import Proportion
from streamproc.insights.statistics.summary_statistics import GATE_FAILED

FAMILY_ERROR_RATE = 0.05
"""The highest probability of reporting any cause when there is none."""
MIN_SLICE_TRACES = 20
RATE_ESTIMATORS = {"pass_rate": BinSums.estimate_pass_rate, "gate_pass_rate": BinSums.estimate_gate_pass_rate}

Sides = tuple[BinSums, BinSums]
"""Baseline and candidate."""


class _Test(NamedTuple):
    z: float
    """Unsigned. The weakest of the claims that the test needs, so that it holds whichever of them is false."""
    measure: Measure
    values: list[Proportion]
    effect: float
    context: str = ""


def select_measure(overall: Sides) -> RateMeasure:
    return "pass_rate" if all(side.estimate_pass_rate().size for side in overall) else "gate_pass_rate"


def find_causes(overall: Sides, slices: Mapping[tuple[str, str], Sides]) -> tuple[list[Cause], int]:
    """Return the causes, the strongest evidence first, and the number of slices tested."""
    measure, trace_count = select_measure(overall), _count_traces(overall)
    tests = {
        (key, value): list(
            _test_reason(overall, sides, value, measure) if key == REASON else _test_slice(overall, sides, measure)
        )
        for (key, value), sides in slices.items()
        if _count_traces(sides) >= MIN_SLICE_TRACES and (key == REASON or _count_traces(sides) < trace_count)
    }
    test_count = sum(map(len, tests.values()))
    strongest = {name: max(slice_tests, key=lambda test: test.z) for name, slice_tests in tests.items()}
    causes = [
        _build_cause(*name, test, p_value)
        for name, test in sorted(strongest.items(), key=lambda item: (-item[1].z, item[0]))
        if (p_value := erfc(test.z / sqrt(2)) * test_count) <= FAMILY_ERROR_RATE
    ]
    return causes, len(tests)


def _test_slice(overall: Sides, sides: Sides, overall_measure: RateMeasure) -> Iterator[_Test]:
    others = [total.subtract_sums(side) for total, side in zip(overall, sides, strict=True)]
    shares = [total.estimate_share(side.traces) for total, side in zip(overall, sides, strict=True)]
    mix_tests = []
    # The gates see every trace, so they show a change that is lost in the noise of a few verdicts.
    for measure in dict.fromkeys((overall_measure, "gate_pass_rate")):
        own_rates, other_rates = (list(map(RATE_ESTIMATORS[measure], group)) for group in (sides, others))
        # A pass rate falls by only the passing fraction of a fall at the gates.
        scale = 1.0 if measure == overall_measure else _get_judge_pass_rate(overall[0])
        # The slice changed, and by more than the other traces did.
        own_z, contrast_z = compute_difference_z(*own_rates), compute_contrast_z(own_rates, other_rates)
        yield _Test(
            min(abs(own_z), abs(contrast_z)) * (own_z * contrast_z > 0),
            measure,
            own_rates,
            shares[1].value * (own_rates[1].value - own_rates[0].value) * scale,
            f"; in other traces it went from {other_rates[0].value:.1%} to {other_rates[1].value:.1%}",
        )
        # The slice's share changed, and its rate differs from that of the other traces.
        larger_side = int(shares[1].value > shares[0].value)
        own_rate, other_rate = own_rates[larger_side], other_rates[larger_side]
        mix_tests.append(
            _Test(
                min(abs(compute_difference_z(*shares)), abs(compute_difference_z(other_rate, own_rate))),
                "share",
                shares,
                (shares[1].value - shares[0].value) * (own_rate.value - other_rate.value) * scale,
                f"; its {MEASURE_NAMES[measure]} is {own_rate.value:.1%}, against {other_rate.value:.1%} elsewhere",
            )
        )
    yield max(mix_tests, key=lambda test: test.z)  # counted once: both need the same change in share


def _test_reason(overall: Sides, sides: Sides, reason: str, measure: RateMeasure) -> Iterator[_Test]:
    shares = [
        total.estimate_share(side.traces)
        if reason.startswith(GATE_FAILED)
        else total.estimate_verdict_share(side.weight)
        for total, side in zip(overall, sides, strict=True)
    ]
    # Only some of the traces that now fail a gate would have passed the judge.
    scale = _get_judge_pass_rate(overall[0]) if measure == "pass_rate" and reason.startswith(GATE_FAILED) else 1.0
    yield _Test(abs(compute_difference_z(*shares)), "share", shares, (shares[0].value - shares[1].value) * scale)


def _build_cause(key: str, value: str, test: _Test, p_value: float) -> Cause:
    baseline, candidate = (proportion.value for proportion in test.values)
    return Cause(
        key=key,
        value=value,
        measure=test.measure,
        baseline=baseline,
        candidate=candidate,
        effect=test.effect,
        p_value=p_value,
        description=f"{key}={value}: its {MEASURE_NAMES[test.measure]} {'rose' if candidate > baseline else 'fell'} "
        f"from {baseline:.1%} to {candidate:.1%}{test.context}.",
    )


def _count_traces(sides: Sides) -> float:
    return sum(sides[0].traces) + sum(sides[1].traces)


def _get_judge_pass_rate(sums: BinSums) -> float:
    return sum(sums.passed_weight) / (sum(sums.weight) or 1)
