"""The HTTP API and the assembly of OpenTelemetry spans."""

import re
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import BeforeValidator, Field, SecretStr

from streamproc.settings.section import Address, HostAndPort, Section

Scope = Literal["ingest", "read", "review", "erase"]
SCOPES: frozenset[Scope] = frozenset(get_args(Scope))

_TOKEN = re.compile(r"(?P<name>[\w.@-]{1,64}):(?P<scopes>[a-z+]+):(?P<secret>[!-~]{16,})")


class Token(NamedTuple):
    name: str
    scopes: frozenset[Scope]
    secret: SecretStr


def _parse_tokens(value: object) -> object:
    if not isinstance(value, str):
        return value
    tokens: list[Token] = []
    for token_number, entry in enumerate(value.replace(",", " ").split() or [""], start=1):
        match = _TOKEN.fullmatch(entry)
        if not match:
            raise ValueError(
                f"token {token_number} should be NAME:SCOPES:SECRET, with a secret of at least 16 characters"
            )
        requested_scopes = set(match["scopes"].split("+"))
        if not requested_scopes <= SCOPES:
            raise ValueError(
                f"token {token_number} has an unknown scope; join any of ingest, read, review and erase with +"
            )
        token = Token(
            match["name"], frozenset(scope for scope in SCOPES if scope in requested_scopes), SecretStr(match["secret"])
        )
        if any(token.secret == other.secret for other in tokens):
            raise ValueError(f"token {token_number} repeats the secret of another")
        tokens.append(token)
    return tuple(tokens)


class IngestSettings(Section):
    http: Address = Field(default=HostAndPort("127.0.0.1", 8080), alias="STREAMPROC_HTTP")
    """Where `api` listens; port 0 picks a free one. Any address but loopback needs `STREAMPROC_TOKENS`."""
    tokens: Annotated[tuple[Token, ...], BeforeValidator(_parse_tokens)] = Field(default=(), alias="STREAMPROC_TOKENS")
    """The API's tokens, separated by commas, each `NAME:SCOPES:SECRET`, such as `ana:read+review:SECRET`."""
    span_grace_s: float = Field(default=10, alias="STREAMPROC_SPAN_GRACE_S", ge=0, le=3600)
    """How long an OpenTelemetry trace that has its root waits for one more span."""
    span_timeout_s: float = Field(default=900, alias="STREAMPROC_SPAN_TIMEOUT_S", gt=0, le=86_400)
    """How long one without its root waits for one more span, before it closes without the root."""
