"""The candidate policy's judge, for labelled traces. Its gates do not run, and its decisions are not stored."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import cast

from streamproc.batch.batch_evaluator import BatchEvaluator, Forecast
from streamproc.batch.ordered_futures import iterate_in_order
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import WAITING, DecisionDict, JudgeJobDict, JudgeResultDict
from streamproc.experiments.tuning.labeled_traces import LabeledTrace
from streamproc.policy.models import LOCAL, JudgeExample
from streamproc.policy.policy import Policies, Policy
from streamproc.settings import Settings

_VERDICT_FIELDS = ("judge_result", "excerpt", "review", "judge_status", "supersedes")


def load_candidate_policies(settings: Settings, path: Path, examples: Sequence[JudgeExample] = ()) -> Policies:
    """Apply the environment as a worker would, but fail if it would replace a model that the file names."""
    policy_settings = settings.policy.model_copy(update={"file": path})
    if model := policy_settings.judge:
        for policy in policy_settings.model_copy(update={"judge": None}).load_policies().all:
            if policy.judge.model_fields_set & {"model", "panel"} and policy.judge.models != [model]:
                raise StreamprocError(
                    f"STREAMPROC_JUDGE={model} would replace {', '.join(policy.judge.models)} of {path}: "
                    "unset the variable, or remove the model from the file"
                )
    policies = policy_settings.load_policies(examples=examples)
    if examples and not any(policy.examples for policy in policies.all):
        raise StreamprocError(f"the judge `{LOCAL}` has no prompt, so examples need a model as the judge")
    return policies


class CandidateJudge:
    def __init__(self, settings: Settings, policies: Policies) -> None:
        self.policies = policies
        self._evaluator = BatchEvaluator(settings, policies=policies)

    @property
    def spent_usd(self) -> float:
        return self._evaluator.spent_usd

    def select_policy(self, labeled_trace: LabeledTrace) -> Policy:
        """An excerpt lacks most metadata, so it keeps a rule of the name that it had."""
        rule_name = labeled_trace.decision.get("rule") if labeled_trace.is_excerpt else None
        named_policy = next((policy for policy in self.policies.all if policy.rule_name == rule_name), None)
        return named_policy or self.policies.select_policy(labeled_trace.trace)

    def get_reusable_result(self, labeled_trace: LabeledTrace) -> JudgeResultDict | None:
        """`local` always scores the text again, at no cost."""
        decision, policy = labeled_trace.decision, self.select_policy(labeled_trace)
        is_reusable = decision.get("judge_id") == policy.judge_id and policy.judge.models != [LOCAL]
        return decision.get("judge_result") if is_reusable else None

    def forecast_usage(self, labeled_traces: Iterable[LabeledTrace]) -> Forecast:
        return self._evaluator.forecast_records(
            entry.decision if self.get_reusable_result(entry) else self._build_job(entry) for entry in labeled_traces
        )

    def judge_traces(self, labeled_traces: Iterable[LabeledTrace]) -> Iterator[DecisionDict]:
        return iterate_in_order(map(self._submit_trace, labeled_traces))

    def close(self) -> None:
        self._evaluator.close()

    def _submit_trace(self, labeled_trace: LabeledTrace) -> DecisionDict | Future[DecisionDict]:
        judge, job = self._evaluator.judge, self._build_job(labeled_trace)
        if result := self.get_reusable_result(labeled_trace):
            return judge.async_judge.judge_from_result(job, result)
        return judge.submit_trace(job)

    def _build_job(self, labeled_trace: LabeledTrace) -> JudgeJobDict:
        job = {name: value for name, value in labeled_trace.decision.items() if name not in _VERDICT_FIELDS}
        job |= {"overall_status": WAITING, "policy_id": self.select_policy(labeled_trace).id}
        return cast(JudgeJobDict, job | {"trace": labeled_trace.trace})
