"""Gates and judges the runs of one experiment, all under one policy and without sampling."""

import re
from concurrent.futures import Future
from dataclasses import replace
from typing import cast

from streamproc.batch.batch_evaluator import BatchEvaluator
from streamproc.batch.files import ParsedTrace
from streamproc.core.contracts.records import WAITING, DecisionDict, ExcerptDict, GateResultDict, TraceDict
from streamproc.core.contracts.trace_fields import get_question, get_response
from streamproc.core.experiments import REJECTED_RESPONSE
from streamproc.core.redaction import PLACEHOLDER_PATTERN, Redactor
from streamproc.evaluation.gate_runner import build_decision
from streamproc.evaluation.judge_input import create_redactor, truncate_text
from streamproc.experiments.cases import Case, normalize_text
from streamproc.settings import Settings

_MAX_TEXT_BYTES = 4000


class RunEvaluator:
    """Rules match only on `application`: a failed run records no model, and must not fall under another policy."""

    def __init__(self, settings: Settings, application: str, suite_application: str, gates_only: bool) -> None:
        policies = settings.policy.load_policies(None)
        selector = {"application": application, "prompt_version": "", "model_version": "", "metadata": {}}
        self.policy = replace(policies.select_policy(cast(TraceDict, selector)), rule=None)
        budget = settings.budget.model_copy(update={"sample_rate": 0.0 if gates_only else 1.0})
        self.batch_evaluator = BatchEvaluator(
            settings._replace(budget=budget), policies=replace(policies, default=self.policy, rules=())
        )
        self._suite_application = suite_application

    def submit_trace(self, parsed_trace: ParsedTrace, case: Case) -> Future[DecisionDict]:
        """Call it from one thread at a time."""
        (record,) = self.batch_evaluator.run_gates([parsed_trace])
        record["application"] = self._suite_application
        if case.get("required"):
            record["required"] = True  # type: ignore[typeddict-unknown-key]  # a job's fields pass to its decision
            if _depends_on_redacted_value(parsed_trace[0], case):
                record["depends_on_redacted_value"] = True  # type: ignore[typeddict-unknown-key]
        if record["overall_status"] != "FAIL" and (gate := _check_rejected_response(parsed_trace[0], case)):
            record["gate_results"] = [*record["gate_results"], gate]
            if not gate["passed"]:
                record = build_decision(record, "FAIL", [f"gate_failed:{REJECTED_RESPONSE}"], record["eval_timestamp"])
                record["sample_rate"] = 1.0
        if record["overall_status"] == WAITING:
            return self.batch_evaluator.judge.submit_trace(record)
        future: Future[DecisionDict] = Future()
        future.set_result(record)
        return future

    def add_excerpt(self, decision: DecisionDict, trace: TraceDict) -> DecisionDict:
        """Give a decision that no judge made an excerpt, for later reports. Its context is the run's error."""
        if decision.get("excerpt"):
            return decision
        redact, error = create_redactor(self.policy.judge), trace.get("error")
        causes = [": ".join(filter(None, (error["type"], error.get("message"))))] if error else []
        question, response, *context = (
            truncate_text(redact(text), _MAX_TEXT_BYTES) for text in (get_question(trace), get_response(trace), *causes)
        )
        return {**decision, "excerpt": ExcerptDict(question=question, response=response, context=context)}


def _depends_on_redacted_value(trace: TraceDict, case: Case) -> bool:
    """An exported case is redacted, and a right value gets the same placeholder as a wrong one."""
    if re.search(PLACEHOLDER_PATTERN, case.get("reference") or ""):
        return True
    rejected_response = case.get("rejected_response", "")
    if not re.search(PLACEHOLDER_PATTERN, rejected_response):
        return False
    return normalize_text(rejected_response) == normalize_text(Redactor().redact_text(get_response(trace)))


def _check_rejected_response(trace: TraceDict, case: Case) -> GateResultDict | None:
    """The judge may pass a response that a reviewer failed."""
    if not (rejected_response := normalize_text(case.get("rejected_response", ""))):
        return None
    is_repeated = rejected_response == normalize_text(get_response(trace))
    return GateResultDict(
        gate_name=REJECTED_RESPONSE,
        passed=not is_repeated,
        evidence=f"the response {'repeats' if is_repeated else 'differs from'} the case's `rejected_response`",
        threshold_used="equal but for letter case and whitespace",
    )
