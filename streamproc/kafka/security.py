"""TLS and SASL options for confluent-kafka. Every client that we open takes them from here."""

import os
import re
import ssl
from collections.abc import Callable
from typing import Any

from confluent_kafka import KafkaError

from streamproc.settings import InvalidSettingError
from streamproc.settings.kafka_security import KafkaSecurity

_HINTS_BY_ERROR_PATTERN = {
    "SASL authentication error": (
        "Kafka refused the credentials: check STREAMPROC_KAFKA_USERNAME and STREAMPROC_KAFKA_PASSWORD, "
        "or the IAM role for msk-iam"
    ),
    "mechanism handshake failed: Broker": "Kafka does not offer the mechanism in STREAMPROC_KAFKA_SASL",
    "certificate verify failed": (
        "the broker's certificate is not trusted for its address: check STREAMPROC_KAFKA_CA_FILE and STREAMPROC_KAFKA"
    ),
    "alert.*(certificate|unknown ca)": (
        "Kafka requires a client certificate that it trusts: check STREAMPROC_KAFKA_CERT_FILE"
    ),
}


def build_security_config(security: KafkaSecurity) -> dict[str, Any]:
    """The result holds secrets: never log it. Raises `InvalidSettingError` for unusable files or credentials."""
    transport = "SSL" if security.encrypted else "PLAINTEXT"
    protocol = f"SASL_{transport}" if security.sasl else transport
    return {"security.protocol": protocol, **_build_tls_options(security), **_build_sasl_options(security)}


def describe_security_error(error: KafkaError) -> str | None:
    """Return a hint if `error`, from a client's `error_cb`, can be fixed only by changing a setting."""
    # Error codes are ambiguous: a connection that drops during a handshake gets the same ones.
    message = error.str()
    return next(
        (f"{hint} ({message})" for pattern, hint in _HINTS_BY_ERROR_PATTERN.items() if re.search(pattern, message)),
        None,
    )


def _build_tls_options(security: KafkaSecurity) -> dict[str, Any]:
    key_password = security.key_password.get_secret_value() if security.key_password else ""
    _check_files(security, key_password)
    options = {
        "ssl.ca.location": security.ca_file,
        "ssl.certificate.location": security.cert_file,
        "ssl.key.location": security.key_file,
        "ssl.key.password": key_password,
    }
    return {name: str(value) for name, value in options.items() if value}


def _check_files(security: KafkaSecurity, key_password: str) -> None:
    """librdkafka gives obscure errors for invalid files, and prompts on the terminal for a missing key password."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if security.ca_file:
            context.load_verify_locations(security.ca_file)
    except OSError as error:
        raise InvalidSettingError(
            f"STREAMPROC_KAFKA_CA_FILE: cannot read PEM certificates ({error.strerror})"
        ) from None
    try:
        if security.cert_file:
            context.load_cert_chain(security.cert_file, security.key_file, key_password)
    except OSError as error:
        raise InvalidSettingError(
            "STREAMPROC_KAFKA_CERT_FILE and STREAMPROC_KAFKA_KEY_FILE should be a PEM certificate and its key, "
            f"with STREAMPROC_KAFKA_KEY_PASSWORD if the key is encrypted ({error.strerror})"
        ) from None


def _build_sasl_options(security: KafkaSecurity) -> dict[str, Any]:
    if security.sasl == "msk-iam":
        return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": _create_msk_token_provider()}
    if security.sasl and security.password:
        return {
            "sasl.mechanism": security.sasl.upper(),
            "sasl.username": security.username,
            "sasl.password": security.password.get_secret_value(),
        }
    return {}


def _create_msk_token_provider() -> Callable[[str], tuple[str, float]]:
    try:
        from aws_msk_iam_sasl_signer.MSKAuthTokenProvider import generate_auth_token_from_credentials_provider
    except ImportError:
        raise InvalidSettingError("STREAMPROC_KAFKA_SASL=msk-iam needs the msk extra: pip install '.[msk]'") from None
    import boto3
    from botocore.credentials import CredentialProvider

    # botocore does not read AWS_REGION, and without a region it calls the global STS endpoint.
    session = boto3.Session(region_name=os.environ.get("AWS_REGION") or None)
    if not session.region_name:
        raise InvalidSettingError("STREAMPROC_KAFKA_SASL=msk-iam needs the cluster's region in AWS_REGION")
    if (credentials := session.get_credentials()) is None:
        raise InvalidSettingError("STREAMPROC_KAFKA_SASL=msk-iam needs AWS credentials, and none were found")
    get_frozen_credentials = credentials.get_frozen_credentials

    class SessionCredentialProvider(CredentialProvider):
        """A new session would have a new role session name, and MSK rejects a changed principal on a connection."""

        def load(self) -> Any:
            return get_frozen_credentials()

    def generate_token(_: str) -> tuple[str, float]:
        token, expiry_ms = generate_auth_token_from_credentials_provider(
            session.region_name, SessionCredentialProvider()
        )
        return token, expiry_ms / 1000

    return generate_token
