"""Turns a judge job into a decision, for the judge agent, replay, file mode and the Python API."""

import logging
import time
from collections.abc import Coroutine
from dataclasses import replace
from functools import partial
from itertools import product
from typing import cast

import orjson

from streamproc import reports  # lazy, so that judging traces loads no report model
from streamproc.core.contracts.records import DecisionDict, JudgeJobDict, JudgeResultDict, TraceDict, format_time
from streamproc.core.limits import MAX_DECISION_BYTES
from streamproc.evaluation.estimate import Estimate, estimate_usage
from streamproc.evaluation.evaluators.pairwise import compare_responses
from streamproc.evaluation.evaluators.rubric import build_scoring_prompt, get_applicable_categories
from streamproc.evaluation.gate_runner import build_decision
from streamproc.evaluation.judge_input import InputFeatures, JudgeInput, Redact, build_judge_input, create_redactor
from streamproc.evaluation.panel import Panel, PanelEvaluation, build_panel, build_stored_panel
from streamproc.evaluation.prompt import Prompt
from streamproc.evaluation.protocol import EvaluationContext
from streamproc.evaluation.result_builder import MAX_TEXT_BYTES, build_excerpt, build_judge_result
from streamproc.evaluation.sample_collection import collect_samples
from streamproc.evaluation.savings import SavingName, iterate_cheaper_options
from streamproc.evaluation.verdict import Sample, Verdict
from streamproc.llm.errors import ConfigurationError
from streamproc.llm.limiter import Limiter, NoOpLimiter
from streamproc.llm.pricing import Prices
from streamproc.llm.retrying_client import JUDGE_ERROR, RetryingClient
from streamproc.llm.transport import Transport, UsageAccumulator
from streamproc.metrics import judge as metrics
from streamproc.policy.models import LOCAL
from streamproc.policy.policy import THRESHOLD_KEYS, Policies, Policy
from streamproc.settings import Settings

_TEXT_BYTE_LIMITS = (MAX_TEXT_BYTES, 1000, 500, 250, 100, 0)
_REVIEW_RESERVE_BYTES = 12_000
_CHECK_INPUT = JudgeInput(
    {"question": "When does it open?", "reference": "At nine.", "response": "It opens at nine."},
    ["The shop opens at nine."],
)

_log = logging.getLogger(__name__)


class Judge:
    """Its coroutines run on the I/O loop, and add their calls to `usage`. Nothing connects before the first call.

    With `retry_forever`, outages and configuration errors are retried until the job is cancelled. Otherwise
    `ConfigurationError` is raised at once, and `JudgeUnavailableError` after a few attempts.
    """

    def __init__(
        self, policies: Policies, settings: Settings, limiter: Limiter | None = None, *, retry_forever: bool = False
    ) -> None:
        limiter = limiter or NoOpLimiter()
        models = sorted({model for policy in policies.all for model in policy.judge.models} - {LOCAL})
        self._policies = policies
        self._policies_by_id = {policy.id: policy for policy in policies.all}
        self._prices = Prices(policies.prices)
        self._client = RetryingClient(Transport(settings.judge, self._prices, limiter), limiter, models, retry_forever)
        self._prompts: dict[tuple[str, InputFeatures], Prompt[Sample]] = {}
        self._panels: dict[tuple[str, InputFeatures], Panel] = {}
        for policy, has_context, has_reference in product(policies.all, (True, False), (True, False)):
            key = policy.id, InputFeatures(has_context, has_reference)
            prompt = self._prompts[key] = build_scoring_prompt(policy, "response", has_context, has_reference)
            self._panels[key] = build_panel(policy, prompt, has_context)
        self.is_local = not models
        self.unpriced_models = [model for model in models if model not in self._prices]

    @property
    def pause_reason(self) -> str | None:
        """The message of a configuration error, while it pauses calls."""
        return next(filter(None, (breaker.pause_reason for breaker in self._client.circuit_breakers.values())), None)

    def get_policy(self, job: JudgeJobDict) -> Policy:
        """Return the policy that gated `job`, or else this judge's policy for its trace, with the job's thresholds."""
        if policy := self._policies_by_id.get(job["policy_id"]):
            return policy
        policy = self._policies.select_policy(job["trace"])
        thresholds = {key: value for key, value in (job.get("thresholds") or {}).items() if key in THRESHOLD_KEYS}
        return replace(policy, judge=policy.judge.model_copy(update=thresholds))

    async def judge_job(
        self, job: JudgeJobDict, usage: UsageAccumulator, stored_result: JudgeResultDict | None = None
    ) -> DecisionDict:
        """The decision keeps the job's `policy_id`, under which the gate failures of the same traffic are counted."""
        policy, trace = self.get_policy(job), job["trace"]
        redact = create_redactor(policy.judge)
        judge_input = build_judge_input(trace, redact)
        context = EvaluationContext(policy, self._client, usage)
        if reason := _get_skip_reason(policy, trace, judge_input):
            evaluation = PanelEvaluation(Verdict("UNJUDGED", [reason]), context)
        else:
            panel = self._panels[policy.id, judge_input.features]
            if stored_result:
                panel = build_stored_panel(panel, stored_result)
            evaluation = await panel.run_evaluators(judge_input, context)
        verdict = evaluation.verdict
        if verdict.status == "FAIL" and _is_context_required(policy) and _is_chunk_text_missing(trace):
            verdict = Verdict("REVIEW", ["no_context", *verdict.reasons])  # those chunks may support the response
        decision = _build_judged_decision(job, verdict, evaluation, judge_input, redact)
        metrics.VERDICTS.labels(verdict.status).inc()
        if context.truncated_fields:
            metrics.TRUNCATED.inc()
        if verdict.status != "UNJUDGED" and (result := decision.get("judge_result")) and result["refusal"]:
            metrics.REFUSALS.inc()
        return decision

    async def judge_job_or_log_error(self, job: JudgeJobDict, usage: UsageAccumulator) -> DecisionDict:
        """A job that raises becomes UNJUDGED: it would raise again after a restart, and block its partition."""
        try:
            return await self.judge_job(job, usage)
        except Exception:
            _log.exception("could not judge a trace", extra={"content_hash": job["content_hash"]})
            return build_decision(job, "UNJUDGED", [JUDGE_ERROR], format_time(time.time()))

    def judge_locally(self, job: JudgeJobDict, log_errors: bool = False) -> DecisionDict:
        """Requires `is_local`. Local evaluators never suspend, so this needs no event loop or thread switch."""
        return _run_without_loop(
            (self.judge_job_or_log_error if log_errors else self.judge_job)(job, UsageAccumulator())
        )

    def judge_from_result(self, job: JudgeJobDict, stored_result: JudgeResultDict) -> DecisionDict:
        """Decide from the scores that the same `judge_id` gave this content, without a model call."""
        return _run_without_loop(self.judge_job(job, UsageAccumulator(), stored_result))

    async def grade_document(self, document: str, name: str, usage: UsageAccumulator) -> "reports.RubricReport":
        """Uses the default policy's rubric set. Without a verdict, the report's status is `human_review`."""
        from streamproc.evaluation.documents import grade_document

        return await grade_document(EvaluationContext(self._policies.default, self._client, usage), document, name)

    async def compare_traces(self, a: TraceDict, b: TraceDict, usage: UsageAccumulator) -> "reports.PairwiseComparison":
        """Compare two responses to one input under the policy of `a`, redacted if either policy requires it."""
        policy, policy_b = self._policies.select_policy(a), self._policies.select_policy(b)
        redact = create_redactor(policy.judge if policy.judge.redact else policy_b.judge)
        return await compare_responses(EvaluationContext(policy, self._client, usage), redact, a, b)

    def estimate_job(self, job: JudgeJobDict) -> Estimate:
        return self.estimate_alternatives(job)[0]

    def estimate_alternatives(self, job: JudgeJobDict) -> tuple[Estimate, dict[SavingName, Estimate]]:
        """Return the estimate under the job's policy, and under each cheaper option."""
        trace = job["trace"]
        policy = self.get_policy(job)
        judge_input = build_judge_input(trace, str)
        if _get_skip_reason(policy, trace, judge_input):
            return Estimate(), {}
        prompt = self._prompts[policy.id, judge_input.features]
        estimate = partial(estimate_usage, prompt=prompt, judge_input=judge_input, prices=self._prices)
        return estimate(policy.judge), {
            name: estimate(options) for name, options in iterate_cheaper_options(policy.judge)
        }

    async def check_models(self, usage: UsageAccumulator) -> list[str]:
        """Have each model score a small example. Returns a status line for each, or raises a `JudgeError`."""
        lines = {}
        for policy in self._policies.all:
            context = EvaluationContext(policy, self._client, usage)
            options = policy.judge.model_copy(update={"samples": 1})
            for model in options.models:
                if model == LOCAL:
                    lines[model] = "local needs no connection"
                    continue
                result = await collect_samples(
                    context, model, options, self._prompts[policy.id, _CHECK_INPUT.features], _CHECK_INPUT
                )
                if not result.samples:
                    raise ConfigurationError(
                        f"{model} returned no valid scores ({result.failure_reason}): use another model, or change "
                        "judge.structured_output or judge.max_output_tokens in the policy"
                    )
                lines[model] = f"{model} returns valid scores"
        return list(lines.values())


def _run_without_loop(coroutine: Coroutine[None, None, DecisionDict]) -> DecisionDict:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        return cast(DecisionDict, stop.value)
    coroutine.close()
    raise RuntimeError("an evaluator suspended outside the event loop")


def _is_context_required(policy: Policy) -> bool:
    return policy.judge.claims or any(category.needs_context for category in policy.rubric.categories)


def _is_chunk_text_missing(trace: TraceDict) -> bool:
    """Some instrumentations export that chunks were retrieved, but not their content."""
    chunks = [chunk for snapshot in trace["retrieval_snapshots"] for chunk in snapshot["chunks"]]
    return bool(chunks) and not any(chunk["content"].strip() for chunk in chunks)


def _get_skip_reason(policy: Policy, trace: TraceDict, judge_input: JudgeInput) -> str | None:
    expects_context = trace["retrieval_snapshots"] and _is_context_required(policy)
    if not judge_input.sources and (expects_context or policy.judge.models == [LOCAL]):
        return "no_context"
    return None if get_applicable_categories(policy.rubric, *judge_input.features) else "no_applicable_criterion"


def _build_judged_decision(
    job: JudgeJobDict, verdict: Verdict, evaluation: PanelEvaluation, judge_input: JudgeInput, redact: Redact
) -> DecisionDict:
    decision = build_decision(job, *verdict, format_time(time.time()))
    decision["judge_id"] = evaluation.context.policy.judge_id
    has_verdict, usage = verdict.status != "UNJUDGED", evaluation.context.usage
    # Calls that produced no verdict are still recorded, with their cost.
    if has_verdict or usage.response_spends or usage.cost_usd:
        for max_text_bytes in _TEXT_BYTE_LIMITS:
            decision["judge_result"] = build_judge_result(evaluation, redact, max_text_bytes)
            if has_verdict:
                decision["excerpt"] = build_excerpt(judge_input, max_text_bytes)
            if len(orjson.dumps(decision)) <= MAX_DECISION_BYTES - _REVIEW_RESERVE_BYTES:
                break
    return decision
