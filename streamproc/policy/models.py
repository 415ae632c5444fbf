"""The contract of the policy file. `schemas/policy.json` is generated from it."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from streamproc.common.errors import StreamprocError
from streamproc.policy.criteria import CriterionName
from streamproc.policy.gates.standard import GateLimits

LOCAL = "local"
MAX_EXAMPLES = 12

Ratio = Annotated[float, Field(ge=0, le=1)]
Dollars = Annotated[float, Field(ge=0)]


class InvalidPolicyError(StreamprocError):
    """The message names the file and the key."""


def _check_distinct_models(models: list[str]) -> list[str]:
    for index, model in enumerate(models):
        if model in models[:index]:
            raise ValueError(f"contains duplicate model {model!r}")
    return models


def check_model(name: str) -> str:
    """Raises `ValueError`."""
    provider, _, model = name.partition(":")
    is_one_word = model.isprintable() and model.split() == [model]
    if name != LOCAL and not (provider in ("bedrock", "openai") and is_one_word and len(model) < 256):
        raise ValueError("should be bedrock:MODEL, openai:MODEL or local")
    return name


ModelName = Annotated[
    str, AfterValidator(check_model), Field(json_schema_extra={"pattern": r"^(local|(bedrock|openai):\S+)$"})
]
GateName = Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]{0,63}$")]
ImportPath = Annotated[str, Field(pattern=r"^[\w.]+:\w+$", max_length=200)]
Patterns = str | list[str]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
ServiceTier = Literal["default", "flex"]


class Options(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True, use_attribute_docstrings=True
    )


class ExpectedToolCallOptions(Options):
    match: Literal["any_order", "in_order", "subset"] = "any_order"
    """The same multiset of calls, the same sequence, or at least the expected calls."""
    tools: Annotated[list[str], Field(min_length=1)] = ["*"]
    """Shell patterns. Calls of other tools are omitted from both lists."""


class GateOptions(GateLimits):
    """The limits of the five standard gates, and further gates, which are off unless named."""

    model_config = Options.model_config

    no_failed_step: bool = False
    """FAILED_STEP: no execution step may have the status FAILURE."""
    response_schema: dict[str, Any] | None = None
    """RESPONSE_JSON: the response must be JSON that this JSON Schema accepts."""
    required_patterns: list[str] = Field(default=[])
    """REQUIRED_PATTERN: each of these regular expressions must be found in the response."""
    forbidden_patterns: list[str] = Field(default=[])
    """FORBIDDEN_PATTERN: none of these regular expressions may be found in the response."""
    max_input_tokens: Annotated[int, Field(ge=0)] | None = None
    """INPUT_TOKENS: the maximum number of input tokens of a trace."""
    expected_tool_calls: ExpectedToolCallOptions = Field(default_factory=ExpectedToolCallOptions.model_construct)
    """EXPECTED_TOOL_CALLS, for a trace that has them: how its successful calls are compared with those expected."""
    max_repeated_tool_calls: Annotated[int, Field(ge=1)] | None = None
    """TOOL_LOOP: the maximum number of calls of one tool with the same input."""
    no_tool_error: bool = False
    """TOOL_ERROR: no tool call may fail."""
    valid_tool_arguments: bool = False
    """TOOL_ARGUMENTS, for a trace that has `tools`: each call must name one of them and match its schema."""
    functions: dict[GateName, ImportPath] = Field(default={}, max_length=20)
    """Gate names, each with a `module:function` that takes a trace and returns True to pass it."""


class ModelOptions(Options):
    """The options of a call, which can differ by model."""

    temperature: Ratio | None = 0.7
    """Null sends none. It is also omitted for a model that rejects it."""
    effort: Effort | None = None
    """How much a reasoning model reasons. Null is the model's default."""
    max_output_tokens: Annotated[int, Field(ge=16, le=32_000)] = 512
    """The token limit of one response. A rubric with many criteria, or a model that reasons, gets more."""
    max_input_tokens: Annotated[int, Field(ge=256, le=1_000_000)] = 16_000
    """The token limit of the trace in the prompt. A longer trace is truncated, and the decision records it."""
    structured_output: bool = True
    """False requests JSON in the prompt only, without a forced tool call or a response schema."""
    prompt_cache: bool = True
    """Use Bedrock's prompt cache for a trace's later samples."""
    service_tier: ServiceTier = "default"
    """`flex` is slower, at half the price."""


class JudgeOptions(ModelOptions):
    model: ModelName = "bedrock:amazon.nova-pro-v1:0"
    """`bedrock:MODEL`, `openai:MODEL` or `local`."""
    panel: Annotated[list[ModelName], Field(max_length=5), AfterValidator(_check_distinct_models)] = []
    """Several models that judge instead of `model`."""
    aggregation: Literal["majority", "conservative", "optimistic"] = "majority"
    """How a panel's scores and verdicts are combined: the median, the worst or the best."""
    min_agreement: Ratio = 1
    """The fraction of a panel that must reach one verdict. With less, the trace goes to REVIEW."""
    criteria: Annotated[list[CriterionName], Field(min_length=1)] | None = None
    """The built-in criteria to score. By default: faithfulness, completeness, and correctness given a reference."""
    samples: Annotated[int, Field(ge=1, le=9)] = 3
    """Samples to request from each model for one trace."""
    early_stopping: bool = False
    """Stop after two samples that are close to each other and clear of the threshold."""
    model_options: dict[ModelName, ModelOptions] = {}
    """By model, the options that replace those of this section."""
    pass_score: Ratio = 0.7
    """The mean score at which a category passes."""
    max_stddev: Ratio = 0.15
    """The deviation among samples over which a trace goes to REVIEW."""
    min_confidence: Ratio = 0.7
    """The judge's own confidence under which a trace goes to REVIEW."""
    needs_context: list[str] = ["faithfulness"]
    """Categories that are omitted when a trace has no context, or its response declines to answer."""
    claims: bool = False
    """Also tie each claim of the response to a quote from the context, in one more call."""
    redact: bool = True
    """Replace addresses, phone and card numbers and secrets in prompts, reasoning and excerpts."""

    @property
    def models(self) -> list[str]:
        return self.panel or [self.model]

    def resolve_for_model(self, model: str) -> Self:
        """Return these options with the model's entry of `model_options` applied."""
        if model not in self.model_options:
            return self
        overrides = self.model_options[model].model_dump(exclude_unset=True)
        return self.model_copy(update=overrides | {"model_options": {}})


class Price(Options):
    """US dollars for a million tokens."""

    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    """Defaults to the input price."""
    cache_write: Dollars | None = None
    """Defaults to 1.25 times the input price, and for Nova to the input price."""


class Condition(Options):
    """All that is named must match. A value is a pattern with `*` and `?`, or a list of which one must match."""

    application: Patterns | None = None
    prompt_version: Patterns | None = None
    model_version: Patterns | None = None
    metadata: dict[str, Patterns] = {}

    @model_validator(mode="after")
    def _check_not_empty(self) -> Self:
        patterns = (self.application, self.prompt_version, self.model_version, *self.metadata.values())
        if all(pattern is None for pattern in patterns):
            raise ValueError("should name an application, a prompt_version, a model_version or metadata")
        if [] in patterns:
            raise ValueError("has an empty list, which no trace would match")
        return self


class JudgeExample(Options):
    """A trace with a reviewer's verdict, which the judge reads before each trace."""

    trace_id: str = ""
    """Its source. It is not sent to the judge."""
    system_prompt: str = ""
    conversation: list[dict[str, str]] = []
    """The earlier turns, each as one role and its text."""
    context: list[str] = []
    question: str = ""
    reference: str = ""
    response: str
    verdict: Literal["PASS", "FAIL"]
    note: str = ""
    """The reason for the verdict."""


class ExamplesFile(Options):
    examples: Annotated[list[JudgeExample], Field(max_length=MAX_EXAMPLES)]


class PolicyOptions(Options):
    gates: GateOptions = Field(default_factory=GateOptions)
    judge: JudgeOptions = Field(default_factory=JudgeOptions)
    rubric: str | dict[str, Any] | None = None
    """A rubric set, or its file's path from this file's directory. Without one: `judge.criteria`."""
    examples: str | Annotated[list[JudgeExample], Field(max_length=MAX_EXAMPLES)] | None = None
    """Reviewed traces for the judge's prompt, or their file's path from this file's directory."""

    @model_validator(mode="before")
    @classmethod
    def _skip_empty_sections(cls, document: object) -> object:
        """YAML reads a section whose lines are all comments as null."""
        if not isinstance(document, dict):
            return document
        return {key: value for key, value in document.items() if value is not None or key not in cls.model_fields}


class Rule(PolicyOptions):
    """A policy for some traces. Omitted keys are inherited from the top level of the file."""

    name: Annotated[str, Field(min_length=1, max_length=64)]
    when: Condition
    sample_rate: Ratio | None = None
    """The fraction of its gate-passing traces to judge. Overrides STREAMPROC_JUDGE_SAMPLE_RATE, unless that is 0."""
    budget_share: Annotated[float, Field(gt=0, le=1)] | None = None
    """The fraction of the judge's quota and daily budget that its traces may use. Other traces use the remainder."""


class PolicyFile(PolicyOptions):
    """What decides a verdict: gates, rubric and judge."""

    rules: list[Rule] = []
    """The first that matches a trace applies."""
    dimensions: Annotated[list[Annotated[str, Field(max_length=64)]], Field(max_length=16)] = ["environment"]
    """The metadata keys that decisions copy. A value that redaction would replace is stored as a pseudonym."""
    prices: dict[ModelName, Price] = {}
    """For models whose price is not built in, or differs for you."""
