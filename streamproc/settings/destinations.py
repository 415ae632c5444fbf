"""Destinations of the `forward` role. Each product is configured by the variables of its own SDK."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, SecretStr

from streamproc.settings.section import Section

DestinationName = Literal["otlp", "langfuse", "phoenix", "opik"]


def _split_names(value: object) -> object:
    return tuple(dict.fromkeys(value.replace(",", " ").split())) if isinstance(value, str) else value


class DestinationSettings(Section):
    forward: Annotated[tuple[DestinationName, ...], BeforeValidator(_split_names)] = Field(
        default=(), alias="STREAMPROC_FORWARD"
    )
    """Where the `forward` role sends scores: any of `otlp`, `langfuse`, `phoenix` and `opik`, separated by commas."""
    otlp_url: str | None = Field(default=None, alias="OTEL_EXPORTER_OTLP_ENDPOINT")
    """The OTLP/HTTP receiver of evaluation events, to which `/v1/logs` is added."""
    otlp_logs_url: str | None = Field(default=None, alias="OTEL_EXPORTER_OTLP_LOGS_ENDPOINT")
    """The full URL for those events; overrides `OTEL_EXPORTER_OTLP_ENDPOINT`."""
    otlp_headers: SecretStr | None = Field(default=None, alias="OTEL_EXPORTER_OTLP_HEADERS")
    """Headers for that receiver: `name=value` pairs, percent-encoded and separated by commas."""
    otlp_logs_headers: SecretStr | None = Field(default=None, alias="OTEL_EXPORTER_OTLP_LOGS_HEADERS")
    """Overrides `OTEL_EXPORTER_OTLP_HEADERS`."""
    langfuse_url: str | None = Field(default=None, alias="LANGFUSE_BASE_URL")
    """Langfuse's address, such as `https://cloud.langfuse.com`."""
    langfuse_public_key: str | None = Field(default=None, alias="LANGFUSE_PUBLIC_KEY")
    """The Langfuse project's public key."""
    langfuse_secret_key: SecretStr | None = Field(default=None, alias="LANGFUSE_SECRET_KEY")
    """The Langfuse project's secret key."""
    phoenix_url: str | None = Field(default=None, alias="PHOENIX_ENDPOINT")
    """Phoenix's address, such as `http://localhost:6006`."""
    phoenix_key: SecretStr | None = Field(default=None, alias="PHOENIX_API_KEY")
    """Phoenix's key, if it requires one."""
    opik_url: str | None = Field(default=None, alias="OPIK_URL_OVERRIDE")
    """The address of Opik's API, such as `https://www.comet.com/opik/api`."""
    opik_key: SecretStr | None = Field(default=None, alias="OPIK_API_KEY")
    """Opik's key, if it requires one."""
    opik_workspace: str = Field(default="default", alias="OPIK_WORKSPACE")
    """The Opik workspace that holds the traces."""
    opik_project: str = Field(default="Default Project", alias="OPIK_PROJECT_NAME")
    """The Opik project that holds the traces."""
