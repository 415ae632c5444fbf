"""Security settings, without a broker. tests/deploy/test_secure_kafka.py connects with them."""

import base64
import sys
import time
from urllib.parse import parse_qs, urlsplit

import pytest
from confluent_kafka import KafkaError

from streamproc.kafka.security import build_security_config, describe_security_error
from streamproc.settings import InvalidSettingError, load_settings
from tests.support.kafka_tls import KEY_PASSWORD, PASSWORD, write_certificates
from tests.support.loopback_server import LoopbackServer, Response

SCRAM = {"SASL": "scram-sha-512", "USERNAME": "me", "PASSWORD": PASSWORD}
CLIENT_FILES = {"CERT_FILE": "client.crt", "KEY_FILE": "client.key"}


def load_kafka_settings(variables):
    return load_settings({f"STREAMPROC_KAFKA_{name}": value for name, value in variables.items()})


def build_client_config(variables):
    return build_security_config(load_kafka_settings(variables).kafka_security)


@pytest.fixture(autouse=True)
def _change_to_certificate_directory(tmp_path, monkeypatch):
    write_certificates(tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("variables", "protocol"),
    [
        ({}, "PLAINTEXT"),
        ({"TLS": "true"}, "SSL"),
        ({"CA_FILE": "ca.crt"}, "SSL"),
        (CLIENT_FILES | {"KEY_PASSWORD": KEY_PASSWORD}, "SSL"),
        (SCRAM, "SASL_SSL"),
        (SCRAM | {"SASL": "PLAIN"}, "SASL_SSL"),
        (SCRAM | {"TLS": "false"}, "SASL_PLAINTEXT"),
        ({"SASL": "msk-iam"}, "SASL_SSL"),
    ],
)
def test_tls_is_enabled_with_credentials_unless_disabled(variables, protocol):
    assert build_client_config(variables)["security.protocol"] == protocol


@pytest.mark.parametrize(
    ("variables", "variable_name"),
    [
        (SCRAM | {"SASL": "kerberos"}, "SASL"),
        (SCRAM | {"SASL": ""}, "SASL"),
        (SCRAM | {"USERNAME": ""}, "USERNAME"),
        (SCRAM | {"TLS": "perhaps"}, "TLS"),
        (SCRAM | {"CA_FILE": "missing.crt"}, "CA_FILE"),
        (SCRAM | {"CA_FILE": "broker.key"}, "CA_FILE"),
        ({"SASL": "msk-iam", "TLS": "false"}, "TLS"),
        ({"CERT_FILE": "client.crt"}, "KEY_FILE"),
        (CLIENT_FILES | {"KEY_FILE": "broker.key"}, "KEY_FILE"),
        (CLIENT_FILES, "KEY_PASSWORD"),
        (CLIENT_FILES | {"KEY_PASSWORD": PASSWORD}, "KEY_PASSWORD"),
    ],
)
def test_invalid_setting_error_names_variable_without_secret(variables, variable_name):
    with pytest.raises(InvalidSettingError, match=f"STREAMPROC_KAFKA_{variable_name}") as raised:
        build_client_config(variables)
    assert PASSWORD not in str(raised.value)


def test_settings_repr_contains_no_secret():
    printed = repr(load_kafka_settings(SCRAM | CLIENT_FILES | {"KEY_PASSWORD": KEY_PASSWORD}))
    assert PASSWORD not in printed
    assert KEY_PASSWORD not in printed


def test_msk_token_is_signed_for_region_with_expiry_in_seconds(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-2")
    token, expiry_s = build_client_config({"SASL": "msk-iam"})["oauth_cb"]("")
    query = parse_qs(urlsplit(base64.urlsafe_b64decode(token + "==").decode()).query)
    assert query["Action"] == ["kafka-cluster:Connect"]
    assert query["X-Amz-Credential"][0].endswith("/eu-west-2/kafka-cluster/aws4_request")
    assert expiry_s == pytest.approx(time.time() + 900, abs=120)


@pytest.mark.parametrize(
    ("unset", "message"),
    [(("AWS_REGION", "AWS_DEFAULT_REGION"), "AWS_REGION"), (("AWS_ACCESS_KEY_ID",), "AWS credentials")],
)
def test_msk_error_names_missing_region_or_credentials(monkeypatch, unset, message):
    for name in unset:
        monkeypatch.delenv(name)
    with pytest.raises(InvalidSettingError, match=message):
        build_client_config({"SASL": "msk-iam"})


def test_msk_without_extra_raises_install_hint(monkeypatch):
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer.MSKAuthTokenProvider", None)
    with pytest.raises(InvalidSettingError, match=r"\[msk\]"):
        build_client_config({"SASL": "msk-iam"})


def test_dropped_handshake_is_not_a_security_error():
    dropped = "SASL SCRAM-SHA-512 mechanism handshake failed: Local: Broker transport failure"
    assert describe_security_error(KafkaError(KafkaError._AUTHENTICATION, dropped)) is None


class StsStub(LoopbackServer):
    call_count = 0

    def handle(self, request, send):
        self.call_count += 1
        credentials = (
            "<AccessKeyId>assumed</AccessKeyId><SecretAccessKey>secret</SecretAccessKey>"
            "<SessionToken>token</SessionToken><Expiration>2200-01-01T00:00:00Z</Expiration>"
        )
        result = f"<AssumeRoleResult><Credentials>{credentials}</Credentials></AssumeRoleResult>"
        send(Response(200, f"<AssumeRoleResponse>{result}</AssumeRoleResponse>".encode()))


def test_msk_tokens_share_one_role_session_from_the_regional_sts(monkeypatch, tmp_path):
    (path := tmp_path / "config").write_text(
        "[default]\nrole_arn=arn:aws:iam::111122223333:role/pipeline\nsource_profile=source\n"
        "[profile source]\naws_access_key_id=source\naws_secret_access_key=x\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(path))
    monkeypatch.setenv("AWS_REGION", "eu-west-2")
    with StsStub() as sts:
        monkeypatch.setenv("AWS_ENDPOINT_URL_STS", sts.url)
        generate_token = build_client_config({"SASL": "msk-iam"})["oauth_cb"]
        tokens = [generate_token("")[0] for _ in range(3)]
    assert all(b"Credential=assumed" in base64.urlsafe_b64decode(token + "==") for token in tokens)
    assert sts.call_count == 1
    assert "/eu-west-2/sts/" in sts.last_request.headers["authorization"]
