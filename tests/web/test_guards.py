"""Tokens, Host and Origin, outages and hostile bodies. The broker's address refuses connections."""

import gzip
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from streamproc.settings import InvalidSettingError, load_settings
from streamproc.store import open_store
from tests.support.api import serve_api, start_api
from tests.support.otlp import make_chat_attributes, make_export_request, make_span
from tests.support.traces import make_trace

WRITER, READER = "w" * 16, "r" * 16
TOKENS = f"app:ingest:{WRITER}, ana:read+review:{READER}"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    environment = {"STREAMPROC_STORE": f"sqlite:///{tmp_path_factory.mktemp('store') / 'store.db'}"}
    with open_store(load_settings(environment).store) as created:
        created.setup()
    return environment


@pytest.fixture(scope="module")
def public_api(store):
    with serve_api(store) as url, httpx.Client(base_url=url, timeout=60) as client:
        yield client


@pytest.fixture(scope="module")
def authenticated_api(store):
    with serve_api(store | {"STREAMPROC_TOKENS": TOKENS}) as url, httpx.Client(base_url=url) as client:
        yield client


@pytest.mark.parametrize(
    ("method", "path", "statuses"),
    [
        ("POST", "/traces", [401, 401, 400, 403]),
        ("POST", "/traces?wait=1", [401, 401, 403, 403]),
        ("POST", "/v1/traces", [401, 401, 415, 403]),
        ("GET", "/traces/t1", [401, 401, 403, 404]),
    ],
)
def test_routes_require_their_scope(authenticated_api, method, path, statuses):
    header_sets = [{}, *({"authorization": f"Bearer {secret}"} for secret in (WRITER[:-1], WRITER, READER))]
    assert [authenticated_api.request(method, path, headers=headers).status_code for headers in header_sets] == statuses


def test_openapi_routes_return_401_without_token(authenticated_api):
    for path, operations in authenticated_api.get("/openapi.json").json()["paths"].items():
        for method in operations:
            assert authenticated_api.request(method, path).status_code == 401, path


def test_basic_auth_takes_secret_as_password(authenticated_api):
    assert authenticated_api.get("/traces/t1").headers["www-authenticate"].startswith("Basic ")
    assert authenticated_api.get("/traces/t1", auth=("", READER)).status_code == 404
    assert authenticated_api.get("/traces/t1", auth=(READER, "")).status_code == 401
    assert authenticated_api.get("/traces/t1", headers={"authorization": "Basic ?a"}).status_code == 401


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1", "origin": "http://localhost:1"}, 400),
        ({"host": "[::1]:1"}, 400),
        ({"host": "shop.example"}, 403),
        ({"host": "127.0.0.1.example"}, 403),
        ({"host": "shop.example", "origin": "http://shop.example", "sec-fetch-site": "same-origin"}, 403),
        ({"origin": "http://shop.example"}, 403),
        ({"origin": "http://localhost:1"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_foreign_host_or_origin_is_rejected_without_tokens(public_api, headers, status):
    assert public_api.post("/traces", headers=headers).status_code == status
    assert public_api.get("/traces/t1", headers=headers).status_code == (403 if status == 403 else 404)


def test_any_host_but_only_same_origin_is_allowed_with_tokens(authenticated_api):
    headers = {"authorization": f"Bearer {WRITER}", "host": "evals.example"}
    assert authenticated_api.post("/traces", headers=headers | {"origin": "https://evals.example"}).status_code == 400
    assert authenticated_api.post("/traces", headers=headers | {"origin": "https://shop.example"}).status_code == 403


def test_non_loopback_address_requires_tokens(commands):
    result = commands.run("api", env={"STREAMPROC_HTTP": "0.0.0.0:0"}, check=False)
    assert result.returncode == 2
    assert "STREAMPROC_TOKENS must be set" in result.stderr


@pytest.mark.parametrize(
    "tokens", [WRITER, "a:ingest:wwww", f"a:admin:{WRITER}", f"a:read:{WRITER},b:read:{WRITER}", ","]
)
def test_invalid_token_error_omits_secret(tokens):
    with pytest.raises(InvalidSettingError, match="STREAMPROC_TOKENS: token") as error:
        load_settings({"STREAMPROC_TOKENS": tokens})
    assert "wwww" not in str(error.value)


def test_ingest_returns_503_when_broker_is_down_or_queue_is_full(public_api):
    small, large = make_trace(), make_trace(final_response="x" * 4_000_000)
    spans = {
        "content": make_export_request(make_span(1, make_chat_attributes())),
        "headers": {"content-type": "application/x-protobuf"},
    }
    requests = [("/traces?wait=1", {"json": small}), ("/traces", {"json": [small]}), ("/v1/traces", spans)]
    requests += [("/traces", {"json": large})] * 20
    with ThreadPoolExecutor(len(requests)) as executor:
        responses = list(executor.map(lambda request: public_api.post(request[0], **request[1]), requests))
    assert {(response.status_code, response.headers["retry-after"]) for response in responses} == {(503, "1")}
    assert any("queue to Kafka is full" in response.text for response in responses)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can cap another process's memory")
def test_gzip_bombs_and_deep_bodies_are_rejected_within_memory_limit(commands, store):
    api = start_api(commands, **store)
    bomb = gzip.compress(b" " * 2**26) * 16  # a gigabyte
    deep = b"[" * 10_000 + b"]" * 10_000
    with httpx.Client(base_url=api.url, headers={"content-type": "application/json"}, timeout=60) as client:
        client.post("/traces", content=b"{}")
        process = psutil.Process(api.pid)
        process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 128 * 2**20,) * 2)
        for path in ("/traces", "/v1/traces"):
            assert client.post(path, content=bomb, headers={"content-encoding": "gzip"}).status_code == 413
            for body in (deep, b'{"a":' + deep + b"}", b'{"a":' * 10_000):
                assert client.post(path, content=body).status_code == 400
        assert "nested more than 200" in client.post("/traces", content=b'{"a":' + deep + b"}").text
        assert (
            client.post("/v1/traces", content=b'{"resourceSpans":[' + b"{}," * 5_000_000 + b"{}]}").status_code == 413
        )
        empty_spans = make_export_request(*[Span()] * 10_000) * 700
        headers = {"content-type": "application/x-protobuf"}
        assert client.post("/v1/traces", content=empty_spans, headers=headers).status_code == 413
