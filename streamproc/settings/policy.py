"""The policy file, and the variables that override it."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from streamproc.policy.loader import MAX_INTEGER, load_policies
from streamproc.policy.models import JudgeExample, ModelName
from streamproc.policy.policy import Policies
from streamproc.settings.section import Section


class PolicySettings(Section):
    file: Path | None = Field(default=None, alias="STREAMPROC_POLICY")
    """A YAML file with gates, rubric and judge."""
    judge: ModelName | None = Field(default=None, alias="STREAMPROC_JUDGE")
    """`bedrock:MODEL`, `openai:MODEL` or `local`; `bedrock:amazon.nova-pro-v1:0` unless the policy names one."""
    tool_timeout_ms: int | None = Field(default=None, alias="TOOL_TIMEOUT_MS", ge=0, le=MAX_INTEGER)
    """The maximum latency of a tool call; 5000 unless the policy sets it."""
    retrieval_min_score: float | None = Field(default=None, alias="RETRIEVAL_MIN_SCORE", ge=0, le=1)
    """The minimum score of a chunk; 0.7 unless the policy sets it."""
    max_latency_ms: int | None = Field(default=None, alias="MAX_LATENCY_MS", ge=0, le=MAX_INTEGER)
    """The maximum latency of a trace; 10000 unless the policy sets it."""
    max_output_tokens: int | None = Field(default=None, alias="MAX_OUTPUT_TOKENS", ge=0, le=MAX_INTEGER)
    """The maximum output tokens of a trace; 2048 unless the policy sets it."""

    def load_policies(self, rubric: Path | None = None, examples: Sequence[JudgeExample] = ()) -> Policies:
        """`rubric`, a rubric set file, and `examples` override the policy's. Raises `InvalidPolicyError`."""
        gates = self.model_dump(exclude={"file", "judge"}, exclude_none=True)
        return load_policies(self.file, gates, {"model": self.judge} if self.judge else {}, rubric, examples)
