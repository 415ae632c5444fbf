"""Judge metadata and reference answers."""

from typing import Annotated, Any, Self

from pydantic import Field

from streamproc.reports.enum_fields import OneOf
from streamproc.reports.rubric.scores import EvaluationMethod
from streamproc.reports.timestamps import UNSET_TIME, Time, get_utc_now
from streamproc.reports.wire import Int, Sparse, Unsettable, WireModel

_IDENTIFYING_FIELD: dict[str, str] = {
    EvaluationMethod.DETERMINISTIC: "check_id",
    EvaluationMethod.SEMANTIC: "model",
    EvaluationMethod.HUMAN: "reviewer_id",
}


class TokenUsage(WireModel):
    when_absent = {"total_tokens": 0}

    input_tokens: Int = 0
    output_tokens: Int = 0
    total_tokens: Int = Field(default_factory=lambda fields: fields["input_tokens"] + fields["output_tokens"])
    cache_read_tokens: Sparse[Int] = 0
    cache_write_tokens: Sparse[Int] = 0


class JudgeMetadata(WireModel):
    """A model, a piece of code or a person. An empty `method` counts as `semantic`."""

    when_absent = {"evaluated_at": UNSET_TIME}

    judge_id: Sparse[str] = ""
    method: Sparse[Annotated[str, OneOf(EvaluationMethod, or_empty=True)]] = ""
    model: Sparse[str] = ""
    model_provider: Sparse[str] = ""
    model_version: Sparse[str] = ""
    prompt_template: Sparse[str] = ""
    prompt_version: Sparse[str] = ""
    system_prompt: Sparse[str] = ""
    temperature: Unsettable[float] = None
    max_tokens: Sparse[Int] = 0
    check_id: Sparse[str] = ""
    check_version: Sparse[str] = ""
    reviewer_id: Sparse[str] = ""
    reviewer_name: Sparse[str] = ""
    rubric_id: Sparse[str] = ""
    rubric_version: Sparse[str] = ""
    evaluated_at: Time = Field(default_factory=get_utc_now)
    latency_ns: Sparse[Int] = Field(default=0, alias="latency")
    tokens_used: Sparse[TokenUsage | None] = None
    trace_id: Sparse[str] = ""
    span_id: Sparse[str] = ""

    @classmethod
    def for_model(cls, model: str, **fields: Any) -> Self:
        return cls(method=EvaluationMethod.SEMANTIC, model=model, **fields)

    @classmethod
    def for_check(cls, check_id: str, **fields: Any) -> Self:
        return cls(method=EvaluationMethod.DETERMINISTIC, check_id=check_id, **fields)

    @classmethod
    def for_person(cls, reviewer_id: str, **fields: Any) -> Self:
        return cls(method=EvaluationMethod.HUMAN, reviewer_id=reviewer_id, **fields)

    def problem(self) -> str | None:
        """Return an error message if the fields do not identify a judge, and otherwise None."""
        method = self.method or EvaluationMethod.SEMANTIC
        if method not in _IDENTIFYING_FIELD:
            return f"the method {method!r} is not one of {', '.join(EvaluationMethod)}"
        required_field = _IDENTIFYING_FIELD[method]
        return None if getattr(self, required_field) else f"a {method} judge needs {required_field}"


class Annotation(WireModel):
    name: str = ""
    score: Sparse[float] = 0
    label: Sparse[str] = ""
    explanation: Sparse[str] = ""
    annotator_id: Sparse[str] = ""
    annotator_type: Sparse[str] = ""


class Reference(WireModel):
    id: Sparse[str] = ""
    input: Sparse[str] = ""
    expected_output: Sparse[str] = ""
    expected_outputs: Sparse[list[str]] = []
    context: Sparse[list[str]] = []
    annotations: Sparse[list[Annotation]] = []
    source: Sparse[str] = ""
    tags: Sparse[list[str]] = []
    metadata: Sparse[dict[str, Any]] = {}


class ReferenceDataset(WireModel):
    id: str = ""
    name: str = ""
    description: Sparse[str] = ""
    version: Sparse[str] = ""
    items: list[Reference] = []
    tags: Sparse[list[str]] = []
    metadata: Sparse[dict[str, Any]] = {}

    def item(self, reference_id: str) -> Reference | None:
        return next((item for item in self.items if item.id == reference_id), None)
