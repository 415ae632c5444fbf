"""Picks examples for the judge, and separates them from the labels that measure their effect."""

from collections.abc import Iterable, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path

from xxhash import xxh3_64_intdigest

from streamproc.core.redaction import Redactor
from streamproc.evaluation.judge_input import JudgeInput, build_judge_input
from streamproc.experiments.tuning.labeled_traces import LabeledTrace, iterate_labeled_traces
from streamproc.insights.calibration import LabelSample
from streamproc.insights.labels import LabeledOutcome
from streamproc.policy.models import ExamplesFile, JudgeExample
from streamproc.store import Store

_FOLD_COUNT = 3
_MAX_EXAMPLE_TOKENS = 1200  # `MAX_EXAMPLES` of them, with notes, fit in Bedrock's prompt cache
_MAX_CANDIDATES_PER_VERDICT = 100
_FAITHFULNESS_NOTE = "The verdict is on faithfulness alone."


def is_held_out(pair: LabeledOutcome) -> bool:
    """Decided by a hash of the run group or session, so that the held-out labels are a random sample too.

    Holding out all but the examples would not be: those are mostly errors of the live judge.
    """
    return xxh3_64_intdigest(pair.outcome.group.encode()) % _FOLD_COUNT != 0


def pick_examples(store: Store, sample: LabelSample, count: int) -> list[JudgeExample]:
    """Alternate between FAIL and PASS. Prefer the live judge's errors, then those with a note, then untruncated."""
    test_groups = {
        pair.outcome.group for _, labels in sample.strata.values() for pair, _ in labels if is_held_out(pair)
    }
    candidates = [
        pair
        for pair in sorted(sample.pairs, key=lambda pair: (*_rank_pair(pair), pair.outcome.trace_id))
        # A faithful response that failed on another criterion has no known verdict.
        if pair.outcome.group not in test_groups and pair.judge_status == pair.outcome.status
    ]
    failing, passing = (
        _rank_examples(store, [pair for pair in candidates if pair.is_labeled_pass == is_pass])
        for is_pass in (False, True)
    )
    return list(islice(filter(None, chain.from_iterable(zip_longest(failing, passing))), count))


def is_example(labeled_trace: LabeledTrace, examples: Sequence[JudgeExample]) -> bool:
    """Also recognizes a copy of an example under another trace id."""
    if not examples:
        return False
    key = _get_text_key(_build_example(labeled_trace)[0])
    trace_id = labeled_trace.decision["trace_id"]
    return any(example.trace_id == trace_id or _get_text_key(example) == key for example in examples)


def write_examples(path: Path, examples: Iterable[JudgeExample]) -> None:
    path.write_text(
        ExamplesFile(examples=list(examples)).model_dump_json(indent=2, exclude_defaults=True) + "\n", "utf-8"
    )


def _rank_pair(pair: LabeledOutcome) -> tuple[bool, bool]:
    return pair.is_agreement, not pair.note.strip()


def _rank_examples(store: Store, pairs: list[LabeledOutcome]) -> list[JudgeExample]:
    """Return at most one example of each question."""
    entries = []
    for labeled_trace in islice(iterate_labeled_traces(store, pairs), _MAX_CANDIDATES_PER_VERDICT):
        example, judge_input = _build_example(labeled_trace)
        if "response" not in judge_input.truncated_fields:  # the truncated part may be the reason for the verdict
            entries.append(((*_rank_pair(labeled_trace.pair), bool(judge_input.truncated_fields)), example))
    examples_by_question: dict[str, JudgeExample] = {}
    for _, example in sorted(entries, key=lambda entry: entry[0]):
        question, response = _get_text_key(example)
        examples_by_question.setdefault(question or response, example)
    return list(examples_by_question.values())


def _build_example(labeled_trace: LabeledTrace) -> tuple[JudgeExample, JudgeInput]:
    pair, redact = labeled_trace.pair, Redactor().redact_text
    trace = labeled_trace.trace | {"tools": []}
    judge_input = build_judge_input(trace, redact).truncate_to_tokens(_MAX_EXAMPLE_TOKENS)
    texts = judge_input.texts
    example = JudgeExample(
        trace_id=pair.outcome.trace_id,
        system_prompt=texts.get("system prompt", ""),
        conversation=[{role: text} for role, text in judge_input.history],
        context=judge_input.context,
        question=texts.get("question", ""),
        reference=texts.get("reference", ""),
        response=texts.get("response", ""),
        verdict="PASS" if pair.is_labeled_pass else "FAIL",
        note=_FAITHFULNESS_NOTE if pair.is_faithfulness_label else redact(pair.note),
    )
    return example, judge_input


def _get_text_key(example: JudgeExample) -> tuple[str, str]:
    return " ".join(example.question.casefold().split()), " ".join(example.response.casefold().split())
