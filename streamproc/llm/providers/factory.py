"""Creates a provider by service name."""

from streamproc.llm.chat import Provider
from streamproc.settings.judge import JudgeSettings


def create_provider(service: str, settings: JudgeSettings) -> Provider:
    """Blocks while it imports the client library and resolves credentials. Raises `ConfigurationError`."""
    if service == "bedrock":
        from streamproc.llm.providers.bedrock import BedrockProvider

        return BedrockProvider(settings)
    from streamproc.llm.providers.openai import OpenAIProvider

    return OpenAIProvider(settings)
