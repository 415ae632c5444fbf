"""Selects the labels that can test a candidate judge, prices the calls, and runs them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from tqdm import tqdm

from streamproc.batch.batch_evaluator import Forecast
from streamproc.common.errors import StreamprocError
from streamproc.core.sampling import BUDGET_SPENT
from streamproc.experiments.tuning.candidate import CandidateJudge
from streamproc.experiments.tuning.example_selection import is_example, is_held_out
from streamproc.experiments.tuning.labeled_traces import LabeledTrace, iterate_labeled_traces
from streamproc.experiments.tuning.results import TrialResult, compare_judges
from streamproc.insights.calibration import LabelSample
from streamproc.insights.formatting import format_counts
from streamproc.insights.label_sample import build_stratum
from streamproc.insights.labels import LabeledOutcome, get_labeled_status
from streamproc.policy.models import JudgeExample
from streamproc.store import Store


class PolicyTrial:
    """Construction makes no judge call. Traces are read twice, so that their text is never all in memory."""

    def __init__(
        self, store: Store, sample: LabelSample, judge: CandidateJudge, live_examples: Sequence[JudgeExample] = ()
    ) -> None:
        self._store = store
        self._sample = sample
        self._judge = judge
        self._examples = [*live_examples, *(example for policy in judge.policies.all for example in policy.examples)]
        self._pairs: dict[str, LabeledOutcome] = {}
        self._result = TrialResult(policy_id=sample.policy_id, policy_label=sample.policy_label)
        self.forecast: Forecast = judge.forecast_usage(self._select_traces())
        self._strata = {
            status: build_stratum(weight, [label for label in labels if label.pair.outcome.trace_id in self._pairs])
            for status, (weight, labels) in sample.strata.items()
        }
        self._missing_statuses = [status for status, stratum in self._strata.items() if not stratum.labels]

    @property
    def has_enough_labels(self) -> bool:
        return bool(self._pairs) and set(self._missing_statuses) <= {"REVIEW"}

    def run_judge(self) -> TrialResult:
        """Makes no call without `has_enough_labels`. Raises a `JudgeError`, or `StreamprocError` for a spent budget."""
        result = self._result.model_copy(update={"notes": [*self._iterate_notes(), *self._sample.notes]})
        if not self.has_enough_labels:
            return result
        statuses, unjudged_reasons = dict.fromkeys(self._pairs, "UNJUDGED"), Counter[str]()
        decisions = self._judge.judge_traces(iterate_labeled_traces(self._store, self._pairs.values()))
        for decision in tqdm(decisions, total=len(self._pairs), unit=" traces", leave=False, disable=None):
            if BUDGET_SPENT in decision["reasons"]:
                raise StreamprocError("STREAMPROC_JUDGE_DAILY_BUDGET_USD was spent before every label was judged")
            statuses[decision["trace_id"]] = get_labeled_status(self._pairs[decision["trace_id"]], decision)
            if decision["overall_status"] == "UNJUDGED":
                unjudged_reasons[decision["reasons"][0]] += 1
        if unjudged_reasons:
            result.notes.append(f"Undecided, because the candidate gave no verdict: {format_counts(unjudged_reasons)}.")
        strata = [stratum for stratum in self._strata.values() if stratum.labels]
        result.comparison = compare_judges(strata, statuses, self._sample.verdict_count)
        result.cost_usd = self._judge.spent_usd
        return result

    def _list_test_pairs(self) -> list[LabeledOutcome]:
        pairs = (pair for stratum in self._sample.strata.values() for pair, _ in stratum.labels)
        return [pair for pair in pairs if not self._examples or is_held_out(pair)]

    def _select_traces(self) -> Iterator[LabeledTrace]:
        result = self._result
        for labeled_trace in iterate_labeled_traces(self._store, self._list_test_pairs()):
            if is_example(labeled_trace, self._examples):
                continue
            pair, policy = labeled_trace.pair, self._judge.select_policy(labeled_trace)
            if pair.is_faithfulness_label and "faithfulness" not in policy.rubric.names:
                raise StreamprocError("the labels are of faithfulness, which the candidate policy does not score")
            self._pairs[pair.outcome.trace_id] = pair
            is_reused = self._judge.get_reusable_result(labeled_trace) is not None
            result.label_count += 1
            result.reused_count += is_reused
            result.excerpt_count += labeled_trace.is_excerpt and not is_reused
            result.candidate_policy_ids = sorted({*result.candidate_policy_ids, policy.id})
            yield labeled_trace

    def _iterate_notes(self) -> Iterator[str]:
        random_count = sum(len(stratum.labels) for stratum in self._sample.strata.values())
        test_count = len(self._list_test_pairs())
        for reason, count in (
            ("they are no random sample of a status", len(self._sample.pairs) - random_count),
            ("examples are picked from them", random_count - test_count),
            ("their text is erased, or is an example's", test_count - len(self._pairs)),
        ):
            if count:
                yield f"Labels left out, because {reason}: {count:,}."
        if excerpt_count := self._result.excerpt_count:
            yield (
                f"Traces of which only an excerpt exists, because they are not in the archive: {excerpt_count:,}. The "
                "live judge read them whole, so the gain may be too low."
            )
        if not self.has_enough_labels:
            statuses = " and ".join(self._missing_statuses) or "each status"
            yield f"Too few labels: review traces from the audit queue, or label a random sample of {statuses}."
        elif self._missing_statuses:
            yield "No trace that the live judge sent to REVIEW has a label, so the figures omit those traces."
