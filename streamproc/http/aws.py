"""High-volume requests to an AWS service: botocore resolves the endpoint and signs, and aiohttp sends.

A botocore client blocks a thread for each request, and its serializers and event hooks cost CPU on every call.
"""

import asyncio
import os
import time
from collections.abc import Mapping
from typing import Any

import boto3
import botocore.session
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.exceptions import NoCredentialsError, NoRegionError
from botocore.httpsession import get_cert_path
from xxhash import xxh3_128_digest

from streamproc.http.async_client import AsyncHttpClient, Response
from streamproc.http.io_thread import run_in_daemon_thread

# botocore renews temporary credentials 10 minutes before they expire, and AWS accepts a signature for 5.
_CREDENTIALS_CACHE_S = 30.0


class SignedAwsClient:
    """The constructor blocks. Methods raise botocore's errors, including `NoRegionError`, or a `TransportError`."""

    def __init__(self, service: str, region: str | None, server_name: str, timeout_s: float) -> None:
        session = botocore.session.get_session()
        self.region = boto3.Session(region_name=region, botocore_session=session).region_name
        if not self.region:
            raise NoRegionError
        self._metadata: Any = session.create_client(service).meta
        self._credentials = session.get_credentials()
        self._ca_file = (
            session.get_config_variable("ca_bundle") or os.getenv("REQUESTS_CA_BUNDLE") or get_cert_path(True)
        )
        self._base_url = self._metadata.endpoint_url.rstrip("/")
        self._server_name = server_name
        self._timeout_s = timeout_s
        self._clients_by_path: dict[str, AsyncHttpClient] = {}
        self._signer: SigV4Auth | None = None
        self._signer_expires_s = 0.0
        self._signer_lock = asyncio.Lock()
        self._signed_headers: dict[tuple[object, ...], dict[str, str]] = {}

    async def sign_request(self, path: str, body: bytes, headers: Mapping[str, str]) -> dict[str, str]:
        """Return `headers` with a Signature Version 4 added. `path` must be percent-encoded."""
        request = AWSRequest("POST", self._base_url + path, headers, body)
        (await self._get_signer()).add_auth(request)
        return dict(request.headers.items())

    async def sign_repeated_request(self, path: str, body: bytes, headers: Mapping[str, str]) -> Mapping[str, str]:
        """Like `sign_request`, but an identical request reuses its signature for up to `_CREDENTIALS_CACHE_S`."""
        await self._get_signer()
        key = (path, xxh3_128_digest(body), *headers.items())
        if key not in self._signed_headers:
            self._signed_headers[key] = await self.sign_request(path, body, headers)
        return self._signed_headers[key]

    async def post_request(
        self, path: str, body: bytes, authorized_headers: Mapping[str, str], timeout_s: float | None = None
    ) -> Response:
        if path not in self._clients_by_path:
            url = self._base_url + path
            self._clients_by_path[path] = AsyncHttpClient(url, self._server_name, self._timeout_s, self._ca_file)
        return await self._clients_by_path[path].post_request(body, authorized_headers, timeout_s)

    async def _get_signer(self) -> SigV4Auth:
        if self._credentials is None:
            raise NoCredentialsError
        if self._signer is None or time.monotonic() >= self._signer_expires_s:
            async with self._signer_lock:
                if self._signer is None or time.monotonic() >= self._signer_expires_s:
                    # A renewal blocks on STS, SSO or the instance metadata service.
                    credentials = await run_in_daemon_thread(self._credentials.get_frozen_credentials)
                    signing_name = self._metadata.service_model.signing_name
                    self._signer = SigV4Auth(credentials, signing_name, self._metadata.region_name)
                    self._signer_expires_s = time.monotonic() + _CREDENTIALS_CACHE_S
                    self._signed_headers.clear()
        return self._signer
