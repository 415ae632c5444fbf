"""Compares a suite input by input, matched by run group."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import correlation

from streamproc.core.aggregation.cluster_variance import BIN_NAMES
from streamproc.core.contracts.records import Totals
from streamproc.core.sampling import NOT_SAMPLED
from streamproc.insights.comparison.checks import build_undecided_check, check_coverage, check_rate, format_hours
from streamproc.insights.comparison.results import (
    Check,
    ComparisonOptions,
    InputChange,
    Measurement,
    PairedInputs,
)
from streamproc.insights.group_runs import GroupRuns
from streamproc.insights.statistics.paired_difference import compute_min_input_count, compute_paired_interval
from streamproc.insights.statistics.standardization import bound_missing_bias
from streamproc.insights.statistics.summary_statistics import Figures

_MAX_LISTED_INPUTS = 1000
_MAX_OMITTED_SHARE = 0.25
_MIN_SUITE_INPUTS = 5
_MIN_BIN_CORRELATION = 0.5  # four standard deviations above that of distinct inputs


@dataclass(slots=True)
class _InputRuns:
    """One version's runs of one input."""

    run_count: int = 0
    decided: int = 0
    passed: int = 0
    is_sampled: bool = False
    last_hour: str = ""


_Pair = tuple[str, _InputRuns, _InputRuns]


def compare_inputs(
    entries: Iterable[GroupRuns], options: ComparisonOptions, baseline: Figures, candidate: Figures
) -> Measurement:
    """`baseline` and `candidate` supply what no run group holds: the waiting and the lost runs."""
    pairs = list(_iterate_pairs(entries, options))
    shared = [(group_id, before, after) for group_id, before, after in pairs if before.run_count and after.run_count]
    unsampled = [pair for pair in shared if not (pair[1].is_sampled or pair[2].is_sampled)]
    changes = [
        InputChange(
            run_group_id=group_id, baseline=before.passed / before.decided, candidate=after.passed / after.decided
        )
        for group_id, before, after in unsampled
        if before.decided and after.decided
    ]
    inputs = _summarize_inputs(pairs, len(shared), len(unsampled), changes)
    if skip_reason := _describe_skip_reason(inputs, baseline.waiting + candidate.waiting, options):
        return Measurement([build_undecided_check(skip_reason)], "paired", inputs=inputs)
    rates = (
        sum(change.baseline for change in changes) / len(changes),
        sum(change.candidate for change in changes) / len(changes),
    )
    missing_shares = {
        options.baseline: _compute_missing_share([before for _, before, _ in unsampled], baseline),
        options.candidate: _compute_missing_share([after for _, _, after in unsampled], candidate),
    }
    # An input that only the baseline ran to a verdict, and one that only the candidate did, do not cancel out.
    biases = [
        bound_missing_bias(*rates, missing_shares[options.candidate] - missing_shares[options.baseline]),
        _bound_omission_bias(unsampled, rates[1] - rates[0]),
    ]
    change = compute_paired_interval(
        [change.candidate - change.baseline for change in changes], *map(max, zip(*biases, strict=True))
    )
    last_hours = [after.last_hour for _, _, after in unsampled]
    hours = min(last_hours), max(last_hours)
    basis = (
        f"on {inputs.compared:,} paired inputs ({inputs.regressed_count:,} regressed, {inputs.improved_count:,} "
        f"improved; last run {format_hours(*hours)})"
    )
    remedy = _describe_remedy(inputs, options.tolerance)
    checks = [check_rate(options, basis, change, remedy), check_coverage(options, missing_shares)]
    if inputs.sampled + inputs.without_verdict + inputs.baseline_only + inputs.candidate_only:
        checks.append(_check_omitted_inputs(inputs, options))
    return Measurement(checks, "paired", change, rates, hours, inputs)


def suggest_pairing(baseline: Totals, candidate: Totals, options: ComparisonOptions) -> Iterator[Check]:
    """Reads no run group: groups are hashed into bins, whose counts correlate as far as the inputs are shared."""
    for totals in (baseline, candidate):
        is_sampled = totals[f"reason:{NOT_SAMPLED}"] > 0 and not options.gates_only
        if is_sampled or totals["group_count"] < _MIN_SUITE_INPUTS:
            return
    before, after = ([totals[names[0]] for names in BIN_NAMES] for totals in (baseline, candidate))
    if len(set(before)) > 1 and len(set(after)) > 1 and correlation(before, after) >= _MIN_BIN_CORRELATION:
        detail = "Most inputs ran under both versions: --paired compares them one by one, and needs far fewer."
        yield Check(name="same-inputs", outcome="WARN", detail=detail)


def _iterate_pairs(entries: Iterable[GroupRuns], options: ComparisonOptions) -> Iterator[_Pair]:
    for group_id, group_entries in groupby(entries, lambda entry: entry.run_group_id):
        sides = {options.baseline: _InputRuns(), options.candidate: _InputRuns()}
        for entry in group_entries:
            if runs := sides.get(entry.prompt_version if options.by == "prompt" else entry.model_version):
                runs.run_count += entry.run_count
                runs.decided += entry.run_count if options.gates_only else entry.run_count - entry.unjudged
                runs.passed += entry.gate_passed if options.gates_only else entry.judge_passed
                runs.is_sampled |= not (options.gates_only or entry.is_fully_sampled)
                runs.last_hour = max(runs.last_hour, entry.last_hour)
        yield group_id, sides[options.baseline], sides[options.candidate]


def _summarize_inputs(
    pairs: list[_Pair], shared_count: int, unsampled_count: int, changes: list[InputChange]
) -> PairedInputs:
    ordered = sorted(changes, key=lambda change: (-abs(change.candidate - change.baseline), change.run_group_id))
    regressed = [change for change in ordered if change.candidate < change.baseline]
    improved = [change for change in ordered if change.candidate > change.baseline]
    return PairedInputs(
        compared=len(changes),
        sampled=shared_count - unsampled_count,
        without_verdict=unsampled_count - len(changes),
        baseline_only=sum(bool(before.run_count) for _, before, _ in pairs) - shared_count,
        candidate_only=sum(bool(after.run_count) for _, _, after in pairs) - shared_count,
        regressed_count=len(regressed),
        improved_count=len(improved),
        regressed=regressed[:_MAX_LISTED_INPUTS],
        improved=improved[:_MAX_LISTED_INPUTS],
    )


def _describe_skip_reason(inputs: PairedInputs, waiting: int, options: ComparisonOptions) -> str | None:
    versions = f"{options.baseline!r} and {options.candidate!r}"
    if waiting:
        return f"{waiting:,} runs of {versions} are waiting for the judge; compare again when they are decided."
    # Gate failures are never sampled, so the inputs that sampling leaves are mostly failures.
    if inputs.sampled > inputs.compared:
        return (
            f"{inputs.sampled:,} of the {inputs.sampled + inputs.compared + inputs.without_verdict:,} inputs of "
            f"{versions} had a sample rate under 1; run the suite at a sample rate of 1, or use --gates-only."
        )
    if not inputs.compared:
        return f"No input has a verdict under both {versions}; give the runs of one input the same run_group_id."
    return None


def _describe_remedy(inputs: PairedInputs, tolerance: float) -> str:
    if inputs.without_verdict:
        return f"verdicts for the {inputs.without_verdict:,} inputs that lack one, or more inputs, would settle it"
    if not tolerance and not inputs.regressed_count + inputs.improved_count:
        return "at a tolerance of 0, GO needs an improvement"
    # More runs reduce only the differences between the versions, not the interval's minimum width.
    if tolerance and inputs.compared < (min_count := compute_min_input_count(tolerance)):
        return f"more inputs would settle it: at this tolerance, GO takes {min_count:,} if none of them changes"
    return "more inputs, or a new suite run with more runs of each, would settle it"


def _compute_missing_share(inputs: list[_InputRuns], statistics: Figures) -> float:
    lost_share = statistics.lost / max(statistics.traces + statistics.lost, 1)
    return lost_share + (1 - lost_share) * sum(1 - runs.decided / runs.run_count for runs in inputs) / len(inputs)


def _bound_omission_bias(pairs: list[_Pair], change: float) -> tuple[float, float]:
    """Return how far `change` moves down and up if the inputs with one side's verdicts went the worst or best way."""
    downward = upward = 0.0
    for _, before, after in pairs:
        if bool(before.decided) != bool(after.decided):
            lowest = -before.passed / before.decided if before.decided else after.passed / after.decided - 1
            downward, upward = downward + change - lowest, upward + lowest + 1 - change
    return max(downward, 0) / len(pairs), max(upward, 0) / len(pairs)


def _check_omitted_inputs(inputs: PairedInputs, options: ComparisonOptions) -> Check:
    # An input that the candidate never reported may be one on which it hung or wrote an invalid record.
    baseline_count = inputs.baseline_only + inputs.compared + inputs.sampled + inputs.without_verdict
    if inputs.baseline_only > options.max_without_verdict * baseline_count:
        detail = (
            f"{options.candidate!r} has no run of {inputs.baseline_only:,} of the {baseline_count:,} inputs of "
            f"{options.baseline!r}, and the limit is {100 * options.max_without_verdict:g}%; run it on those inputs, "
            "or raise --max-without-verdict if they were omitted on purpose."
        )
        return Check(name="same-inputs", outcome="NOT_ENOUGH_DATA", detail=detail)
    detail = (
        f"Inputs left out: {inputs.sampled:,} with a sample rate under 1, {inputs.without_verdict:,} without a "
        f"verdict, {inputs.baseline_only:,} run only by the baseline "
        f"and {inputs.candidate_only:,} only by the candidate"
    )
    omitted_count = inputs.sampled + inputs.without_verdict + inputs.candidate_only
    if omitted_count <= _MAX_OMITTED_SHARE * (omitted_count + inputs.compared):
        return Check(name="same-inputs", outcome="WARN", detail=f"{detail}.")
    remedy = "running both versions on all of them at a sample rate of 1 would settle it"
    return Check(name="same-inputs", outcome="NOT_ENOUGH_DATA", detail=f"{detail}; {remedy}.")
