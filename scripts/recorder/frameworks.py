"""The recorded frameworks, and the environment in which their applications run."""

from dataclasses import dataclass, field

from scripts.recorder.environments import APPLICATIONS
from scripts.recorder.scenarios import REFUND_ERROR

OPENAI_MODEL = "gpt-4o"
GEMINI_MODEL = "gemini-2.5-flash"
BEDROCK_MODEL = "us.amazon.nova-pro-v1:0"


@dataclass(frozen=True)
class Framework:
    application: str
    """A directory in `APPLICATIONS`."""
    model: str = OPENAI_MODEL
    omitted_scenarios: tuple[str, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)


# These frameworks always report a tool's exception to the model.
_NO_TOOL_CRASH = ("tool_crash",)
_CAPTURE_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_LATEST_CONVENTIONS = {"OTEL_SEMCONV_STABILITY_OPT_IN": "gen_ai_latest_experimental"}

FRAMEWORKS = {
    "pydantic-ai": Framework("pydantic-ai"),
    "langgraph": Framework("langgraph"),
    "openai-agents": Framework("openai-agents"),
    "llamaindex": Framework("llamaindex", omitted_scenarios=(*_NO_TOOL_CRASH, "approval")),
    "vercel-ai": Framework("vercel-ai", omitted_scenarios=_NO_TOOL_CRASH),
    "vercel-ai-legacy": Framework("vercel-ai", OPENAI_MODEL, _NO_TOOL_CRASH, {"RECORDER_LEGACY_FORMAT": "1"}),
    "strands": Framework("strands", BEDROCK_MODEL, _NO_TOOL_CRASH),
    "strands-latest": Framework("strands", BEDROCK_MODEL, _NO_TOOL_CRASH, _LATEST_CONVENTIONS),
    "google-adk": Framework("google-adk", GEMINI_MODEL, variables={_CAPTURE_CONTENT: "SPAN_ONLY"}),
    "google-adk-legacy": Framework("google-adk", GEMINI_MODEL, variables={"ADK_TELEMETRY_SCHEMA_VERSION_OPT_IN": "1"}),
    "boto3": Framework("boto3", BEDROCK_MODEL, ("approval",), variables={_CAPTURE_CONTENT: "true"}),
    "semantic-kernel": Framework(
        "semantic-kernel",
        # At its step limit, it makes the model answer without tools.
        omitted_scenarios=(*_NO_TOOL_CRASH, "step_limit", "approval"),
        variables={"SEMANTICKERNEL_EXPERIMENTAL_GENAI_ENABLE_OTEL_DIAGNOSTICS_SENSITIVE": "true"},
    ),
    "langfuse": Framework("langfuse", omitted_scenarios=("approval",)),
}


def build_environment(framework: Framework, server_url: str) -> dict[str, str]:
    """Every endpoint is `server_url`, every credential is a dummy, and vendors' own telemetry is off."""
    return {
        "PYTHONPATH": str(APPLICATIONS),
        "RECORDER_URL": server_url,
        "RECORDER_MODEL": framework.model,
        "RECORDER_REFUND_ERROR": REFUND_ERROR,
        "OTEL_EXPORTER_OTLP_ENDPOINT": server_url,
        "OTEL_SERVICE_NAME": "support",
        "OTEL_RESOURCE_ATTRIBUTES": "streamproc.prompt_version=v1",
        "OPENAI_BASE_URL": f"{server_url}/v1",
        "OPENAI_API_BASE": f"{server_url}/v1",
        "OPENAI_API_KEY": "testing",
        "GOOGLE_GEMINI_BASE_URL": server_url,
        "GOOGLE_API_KEY": "testing",
        "NO_GCE_CHECK": "true",
        "AWS_ENDPOINT_URL": server_url,
        "AWS_ACCESS_KEY_ID": "testing",
        "AWS_SECRET_ACCESS_KEY": "testing",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "LANGFUSE_BASE_URL": f"{server_url}/langfuse",
        "LANGFUSE_PUBLIC_KEY": "testing",
        "LANGFUSE_SECRET_KEY": "testing",
        "LANGSMITH_TRACING": "false",
        "AZURE_TELEMETRY_DISABLED": "true",
        "DO_NOT_TRACK": "1",
    } | framework.variables
