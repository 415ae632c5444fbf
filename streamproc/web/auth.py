"""Authentication and authorization.

API clients send `Authorization: Bearer SECRET`. Browsers use Basic authentication, with the secret as the password.
The Origin check prevents cross-site request forgery, and the Host check prevents DNS rebinding when no tokens are set.
"""

import base64
import hashlib
import hmac
import re
from collections.abc import Awaitable, Callable, Iterable
from typing import Annotated, NamedTuple

from fastapi import Depends, Request

from streamproc.settings.ingest import SCOPES, Scope, Token
from streamproc.web.asgi_request import Headers, HttpError

_LOOPBACK_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_CHALLENGE_HEADERS = {"www-authenticate": 'Basic realm="streamproc", charset="UTF-8", Bearer realm="streamproc"'}


class Principal(NamedTuple):
    name: str | None
    """The token's name. None if no tokens are configured or the request has no valid token."""
    scopes: frozenset[Scope]

    def require_scope(self, scope: Scope) -> None:
        if scope not in self.scopes:
            if self.name is None:
                raise HttpError(401, "a valid token is required: send Authorization: Bearer SECRET", _CHALLENGE_HEADERS)
            raise HttpError(403, f"this token lacks the {scope} scope")


_LOOPBACK_PRINCIPAL = Principal(None, SCOPES)
_ANONYMOUS_PRINCIPAL = Principal(None, frozenset())


class Authenticator:
    def __init__(self, tokens: Iterable[Token]) -> None:
        self._principals = [
            (_hash_secret(token.secret.get_secret_value().encode()), Principal(token.name, token.scopes))
            for token in tokens
        ]

    def authenticate_request(self, headers: Headers) -> Principal:
        """Raise `HttpError` 403 for a cross-origin request or, without tokens, a non-loopback Host."""
        host = headers.get(b"host", b"localhost")
        if not self._principals and not _LOOPBACK_HOST.fullmatch(host):
            raise HttpError(403, "Host must be a loopback address unless STREAMPROC_TOKENS is set")
        if b"origin" in headers and not _is_same_origin(headers, host):
            raise HttpError(403, "cross-origin requests are not allowed: Origin does not match Host")
        if not self._principals:
            return _LOOPBACK_PRINCIPAL
        request_digest, matched_principal = (
            _hash_secret(_parse_secret(headers.get(b"authorization", b""))),
            _ANONYMOUS_PRINCIPAL,
        )
        for digest, principal in self._principals:  # no early exit, to keep the time constant
            if hmac.compare_digest(digest, request_digest):
                matched_principal = principal
        return matched_principal


def _is_same_origin(headers: Headers, host: bytes) -> bool:
    """A proxy may rewrite Host, but a page cannot forge Sec-Fetch-Site."""
    origin_host = headers[b"origin"].partition(b"://")[2]
    return origin_host.lower() == host.lower() or headers.get(b"sec-fetch-site") == b"same-origin"


def _hash_secret(secret: bytes) -> bytes:
    return hashlib.blake2s(secret).digest()


def _parse_secret(authorization: bytes) -> bytes:
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return base64.b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""


def _build_scope_dependency(scope: Scope) -> Callable[[Request], Awaitable[Principal]]:
    async def get_principal(request: Request) -> Principal:
        principal: Principal = request.scope["principal"]
        principal.require_scope(scope)
        return principal

    return get_principal


REQUIRE_READ_SCOPE = Depends(_build_scope_dependency("read"))
REQUIRE_REVIEW_SCOPE = Depends(_build_scope_dependency("review"))
REQUIRE_ERASE_SCOPE = Depends(_build_scope_dependency("erase"))
Reader = Annotated[Principal, REQUIRE_READ_SCOPE]
Reviewer = Annotated[Principal, REQUIRE_REVIEW_SCOPE]
