"""The Python API."""

import json
import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NoReturn, Self, TypeAlias, cast

import orjson

from streamproc.batch.batch_evaluator import BatchEvaluator, Forecast, StrPath, load_settings_with_overrides
from streamproc.batch.files import ParsedTrace, TraceFiles
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.decision import Decision
from streamproc.core.contracts.records import DecisionDict
from streamproc.core.contracts.trace import Trace
from streamproc.core.validation.trace_parser import InvalidTrace, Violation, get_ignored_fields, parse_trace
from streamproc.evaluation.claims_report import build_claims_report
from streamproc.evaluation.rubric_report import build_rubric_report
from streamproc.reports import ClaimsReport, PairwiseComparison, PairwiseResult, RubricReport, aggregate_pairs

TraceLike: TypeAlias = Trace | Mapping[str, Any] | str | bytes
"""A model, a dict, or JSON text."""
OnInvalid: TypeAlias = Callable[[int, InvalidTrace], object]


class Evaluator:
    """Makes the same decisions as the pipeline, without a broker. Thread-safe, with one quota and one budget.

    `judge` and `policy` override `STREAMPROC_JUDGE` and `STREAMPROC_POLICY`, and the file `rubric` overrides the
    policy's rubric set. All other settings come from the environment. A judge that is unavailable or misconfigured
    raises `StreamprocError`. Methods block, and can be called inside a running event loop.
    """

    def __init__(
        self, *, judge: str | None = None, policy: StrPath | None = None, rubric: StrPath | None = None
    ) -> None:
        self._batch_evaluator = BatchEvaluator(load_settings_with_overrides(judge, policy), rubric)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def evaluate(self, trace: TraceLike) -> Decision:
        """Raises `InvalidTrace`, which lists every violation."""
        (decision,) = self._batch_evaluator.evaluate_traces([_parse_trace_like(trace)])
        return Decision.model_validate(decision)

    def evaluate_many(self, traces: Iterable[TraceLike], on_invalid: OnInvalid | None = None) -> Iterator[Decision]:
        """Decisions in the order of the traces, with many judge calls in flight.

        An invalid trace goes to `on_invalid` with its index, or else is raised after the decisions before it.
        """
        return map(Decision.model_validate, self._batch_evaluator.evaluate_traces(_parse_traces(traces, on_invalid)))

    def estimate(self, traces: Iterable[TraceLike]) -> Forecast:
        """The judge calls, tokens and dollars that `evaluate_many` would take. Makes no call."""
        return self._batch_evaluator.forecast_usage(_parse_traces(traces))

    def compare(self, a: TraceLike, b: TraceLike) -> PairwiseComparison:
        """Which of two answers to one question is better. The judge is asked in both orders."""
        (comparison,) = self._batch_evaluator.compare_pairs([(_parse_trace_like(a)[0], _parse_trace_like(b)[0])])
        return comparison

    def compare_versions(self, traces: Iterable[TraceLike], baseline: str, candidate: str) -> PairwiseResult:
        """Compares two prompt versions' answers within each run group. A is the baseline, and B the candidate."""
        return aggregate_pairs(list(self._batch_evaluator.compare_versions(_parse_traces(traces), baseline, candidate)))

    def grade(self, document: str, name: str = "document") -> RubricReport:
        """Scores the text of a plain document against the rubric set."""
        (report,) = self._batch_evaluator.grade_documents([(document, name)])
        return report

    def rubric_report(self, decision: Decision) -> RubricReport:
        return build_rubric_report(_dump_decision(decision), self._batch_evaluator.policies)

    def claims_report(self, decision: Decision) -> ClaimsReport | None:
        """None unless the policy has the judge check claims, and it did."""
        return build_claims_report(_dump_decision(decision))

    def close(self) -> None:
        self._batch_evaluator.close()


def read_traces(*paths: StrPath, on_bad_record: Callable[[str], object] | None = None) -> Iterator[bytes]:
    """The JSON of each trace in any files that `streamproc evaluate` takes.

    A bad record's file, line and error go to `on_bad_record`. Without that, they are raised as a `StreamprocError`.
    """
    files = TraceFiles([os.fspath(path) for path in paths], on_bad_record or _raise_error)
    return (body for _, _, body in files)


def _raise_error(message: str) -> NoReturn:
    raise StreamprocError(message)


def _dump_decision(decision: Decision) -> DecisionDict:
    return cast(DecisionDict, decision.model_dump(mode="json", exclude_unset=True))


def _parse_trace_like(trace: TraceLike) -> ParsedTrace:
    parsed_trace = parse_trace(_encode_trace(trace))
    for field in get_ignored_fields(parsed_trace[0]):
        warnings.warn(f"`{field}` was ignored: it does not match eval_trace.json", stacklevel=1)
    return parsed_trace


def _encode_trace(trace: TraceLike) -> bytes:
    if isinstance(trace, bytes):
        return trace
    try:
        if isinstance(trace, Trace):
            body = trace.model_dump_json(exclude_unset=True, warnings=False).encode()
        elif isinstance(trace, str):
            body = trace.encode(errors="backslashreplace")  # a lone surrogate becomes a JSON escape
        else:
            body = _encode_record(dict(trace) if isinstance(trace, Mapping) else trace)
    except (TypeError, ValueError) as error:
        raise InvalidTrace("not_json", [Violation("$", f"the trace cannot be written as JSON: {error}")]) from None
    return body


def _encode_record(record: object) -> bytes:
    try:
        return orjson.dumps(record)
    except TypeError as error:
        if "surrogate" not in str(error):
            raise
        return json.dumps(record).encode()


def _parse_traces(traces: Iterable[TraceLike], on_invalid: OnInvalid | None = None) -> Iterator[ParsedTrace]:
    if isinstance(traces, str | bytes | Mapping | Trace):
        raise TypeError("expected several traces: `evaluate` takes one, and `read_traces(path)` reads a file")
    return _iterate_parsed_traces(traces, on_invalid)


def _iterate_parsed_traces(traces: Iterable[TraceLike], on_invalid: OnInvalid | None) -> Iterator[ParsedTrace]:
    for index, trace in enumerate(traces):
        try:
            yield _parse_trace_like(trace)
        except InvalidTrace as error:
            if on_invalid is None:
                error.add_note(f"at index {index} of traces")
                raise
            on_invalid(index, error)
