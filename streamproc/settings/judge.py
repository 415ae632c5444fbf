"""How to reach the judge's models. AWS endpoints and credentials are read by boto3 itself."""

from pydantic import Field, SecretStr

from streamproc.settings.section import Section

_FLEX_TIMEOUT_S = 900


class JudgeSettings(Section):
    timeout_s: float = Field(default=60, alias="STREAMPROC_JUDGE_TIMEOUT_S", gt=0, le=3600)
    """The timeout of a judge call, after which it is retried. Unless set, it is 900 on the flex tier."""
    aws_region: str | None = Field(default=None, alias="AWS_REGION")
    """The AWS region; without it, that of the AWS profile."""
    openai_base_url: str = Field(
        default="https://api.openai.com/v1", alias="OPENAI_BASE_URL", pattern=r"^https?://\S+$"
    )
    """The OpenAI-compatible server of an `openai:MODEL` judge."""
    openai_api_key: SecretStr | None = Field(default=None, alias="OPENAI_API_KEY")
    """That server's key, if it needs one."""

    def get_timeout_s(self, is_flex: bool) -> float:
        return _FLEX_TIMEOUT_S if is_flex and "timeout_s" not in self.model_fields_set else self.timeout_s
