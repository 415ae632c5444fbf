"""Grades a plain document against a rubric set. The model returns findings as well as scores."""

from collections.abc import Iterator
from dataclasses import replace

from streamproc.common.errors import StreamprocError
from streamproc.evaluation.evaluators.rubric import build_scoring_prompt, get_applicable_categories
from streamproc.evaluation.judge_input import JudgeInput, Redact, create_redactor, truncate_text
from streamproc.evaluation.panel import PanelEvaluation, build_panel
from streamproc.evaluation.prompt import Prompt
from streamproc.evaluation.protocol import EvaluationContext
from streamproc.evaluation.response_parser import extract_json_object, sanitize_text
from streamproc.evaluation.result_builder import build_judge_result
from streamproc.evaluation.rubric_report import build_scored_report
from streamproc.evaluation.verdict import JudgeFinding, Sample
from streamproc.policy.criteria import BUILT_IN
from streamproc.policy.models import LOCAL
from streamproc.policy.policy import Policy
from streamproc.reports import Finding, RubricReport, reason_codes

_MAX_FINDINGS = 10
_TOKENS_PER_FINDING = 100
_MAX_TEXT_BYTES = 4000


async def grade_document(context: EvaluationContext, document: str, name: str) -> RubricReport:
    policy = context.policy
    if policy.rubric.definition is BUILT_IN:
        raise StreamprocError("a document is graded against a rubric set: give one, or name one in the policy")
    if LOCAL in policy.judge.models or not get_applicable_categories(policy.rubric, has_context=False):
        raise StreamprocError("a document has no context: it needs a model as its judge, and categories that need none")
    if not document.strip():
        raise StreamprocError(f"{name}: the document is empty")
    redact = create_redactor(policy.judge)
    panel = build_panel(policy, _build_grading_prompt(policy), has_context=False)
    evaluation = await panel.run_evaluators(JudgeInput({"document": redact(document)}, []), context)
    result = build_judge_result(evaluation, redact, _MAX_TEXT_BYTES)
    report = build_scored_report(
        evaluation.verdict, result, policy.rubric, remarks=list(_build_findings(evaluation, redact))
    )
    report.review_type, report.metadata.document = policy.rubric.definition["id"], name
    report.extensions["streamproc"] |= {"policy_id": policy.id, "cost_usd": result["judge"]["cost_usd"]}
    return report


def _build_grading_prompt(policy: Policy) -> Prompt[Sample]:
    scoring_prompt = build_scoring_prompt(policy, "document", has_context=False)
    keys = policy.rubric.keys

    def parse_sample(content: object, judge_input: JudgeInput) -> Sample:
        sample = scoring_prompt.parse_response(content, judge_input)
        raw_findings = extract_json_object(content, keys, judge_input).get("findings")
        entries = [entry for entry in raw_findings if isinstance(entry, dict)] if isinstance(raw_findings, list) else []
        parsed_findings = (
            JudgeFinding(*(sanitize_text(entry.get(field)) for field in JudgeFinding._fields)) for entry in entries
        )
        return sample._replace(
            findings=tuple(finding for finding in parsed_findings if finding.problem)[:_MAX_FINDINGS]
        )

    task = (
        f'{scoring_prompt.task}\n"findings" lists at most {_MAX_FINDINGS} faults, the worst first. Each has the '
        f'"criterion" that it lowers, the "problem", a "fix", and the "code" that fits best of: '
        f"{' '.join(reason_codes())}"
    )
    fields = {field: {"type": "string"} for field in JudgeFinding._fields}
    findings = {"type": "array", "items": {"type": "object", "properties": fields, "required": list(fields)}}
    return replace(
        scoring_prompt,
        task=task,
        properties=scoring_prompt.properties | {"findings": findings},
        extra_output_tokens=_MAX_FINDINGS * _TOKENS_PER_FINDING,
        parse_response=parse_sample,
    )


def _build_findings(evaluation: PanelEvaluation, redact: Redact) -> Iterator[Finding]:
    """Use the lowest-scoring sample only, because samples duplicate each other. Findings do not affect the verdict."""
    samples = evaluation.samples
    if not samples:
        return
    categories = evaluation.context.policy.rubric.categories
    category_ids = {
        key: category.id
        for category in categories
        for key in (category.id, *(criterion.key for criterion in category.criteria))
    }
    lowest_sample = min(samples, key=lambda sample: sum(sample.scores.values()))
    for number, finding in enumerate(lowest_sample.findings, 1):
        yield Finding(
            id=f"finding-{number}",
            category=category_ids.get(finding.criterion, ""),
            code=finding.code if finding.code in reason_codes() else "OTHER",
            severity="medium",
            title=truncate_text(redact(finding.problem), _MAX_TEXT_BYTES),
            recommendation=truncate_text(redact(finding.fix), _MAX_TEXT_BYTES),
        )
