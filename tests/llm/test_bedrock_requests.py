"""The judge's requests must be those that boto3's own client would send."""

import os
import ssl
from datetime import UTC, datetime
from unittest import mock

import boto3
import orjson
import pytest
from botocore.client import BaseClient

from streamproc.llm.errors import ConfigurationError, JudgeUnavailableError
from tests.support.bedrock_stub import BedrockStub
from tests.support.judge_harness import get_outcome
from tests.support.kafka_tls import write_certificates
from tests.support.processes import reserve_refusing_address

PROFILE = "arn:aws:bedrock:us-east-1:123456789012:application-inference-profile/abc"


@pytest.mark.parametrize("model", ["amazon.nova-pro-v1:0", PROFILE])
def test_bedrock_request_matches_boto3_url_body_and_signature(harness, model):
    os.environ["AWS_SESSION_TOKEN"] = "session"
    with mock.patch("botocore.auth.get_current_datetime", return_value=datetime(2026, 8, 4, tzinfo=UTC)):
        harness.use_policy({"judge": {"model": f"bedrock:{model}"}}).evaluate_trace()
        judge_request = harness.bedrock.last_request
        client = boto3.Session().client("bedrock-runtime")

        def substitute_body(params, **_):
            assert orjson.loads(params["body"]) == orjson.loads(judge_request.body)
            params["body"] = judge_request.body

        client.meta.events.register("before-call.bedrock-runtime.Converse", substitute_body)
        client.converse(modelId=model, **orjson.loads(judge_request.body))
    boto3_request = harness.bedrock.last_request
    assert (judge_request is not boto3_request, judge_request.path) == (True, boto3_request.path)
    for name in ("authorization", "x-amz-security-token", "content-type", "host"):
        assert judge_request.headers[name] == boto3_request.headers[name]


def test_bedrock_over_tls_uses_ca_bundle_and_bearer_token(harness, tmp_path):
    write_certificates(tmp_path)
    stub = BedrockStub()
    stub.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    stub.tls.load_cert_chain(tmp_path / "broker.crt", tmp_path / "broker.key")
    with stub:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = stub.url
        with pytest.raises(JudgeUnavailableError, match="CertificateError"):
            harness.use_policy({}).evaluate_trace()
        os.environ["AWS_CA_BUNDLE"] = str(tmp_path / "ca.crt")
        assert get_outcome(harness.use_policy({}).evaluate_trace()) == ("PASS",)
        os.environ["AWS_BEARER_TOKEN_BEDROCK"] = "sesame"
        with pytest.raises(ConfigurationError):  # the stub takes only signatures
            harness.use_policy({}).evaluate_trace()
    assert stub.last_request.headers["authorization"] == "Bearer sesame"


def test_bedrock_uses_environment_proxy_with_credentials(harness):
    with reserve_refusing_address() as address:
        os.environ["AWS_ENDPOINT_URL_BEDROCK_RUNTIME"] = f"http://{address}"
        os.environ.update(no_proxy="", http_proxy=harness.bedrock.url.replace("//", "//ada:open%20sesame@"))
        with pytest.raises(ConfigurationError):  # the stub forwards nothing
            harness.evaluate_trace()
    request = harness.bedrock.last_request
    assert request.path == f"http://{address}/model/amazon.nova-pro-v1%3A0/converse"
    assert request.headers["proxy-authorization"] == "Basic YWRhOm9wZW4gc2VzYW1l"


def test_missing_credentials_error_names_aws_profile(harness):
    del os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]
    assert os.environ["AWS_EC2_METADATA_DISABLED"] == "true"
    with pytest.raises(ConfigurationError, match="AWS_PROFILE"):
        harness.evaluate_trace()


def test_judge_calls_bypass_boto3_instrumentation(harness):
    original = BaseClient._make_api_call  # what OpenTelemetry's instrumentations wrap
    with mock.patch.object(BaseClient, "_make_api_call", autospec=True, side_effect=original) as api_call:
        harness.evaluate_trace()
        harness.evaluate_trace()
    assert (api_call.call_args_list, harness.bedrock.stats["served"]) == ([], 6)


def test_cached_signature_is_renewed_with_the_credentials(harness, monkeypatch):
    monkeypatch.setattr("streamproc.http.aws._CREDENTIALS_CACHE_S", 0)
    for day in (4, 5):
        with mock.patch("botocore.auth.get_current_datetime", return_value=datetime(2026, 8, day, tzinfo=UTC)):
            harness.evaluate_trace()
        assert harness.bedrock.last_request.headers["x-amz-date"] == f"2026080{day}T000000Z"
