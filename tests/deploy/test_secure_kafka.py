"""Apache Kafka with TLS, SASL and ACLs."""

import json
import re

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    AdminClient,
    ResourcePatternType,
    ResourceType,
)

from streamproc.kafka.admin import KafkaConfigurationError, TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.topics import load_topic_definitions
from streamproc.settings import load_settings
from tests.support import otlp
from tests.support.api import start_api
from tests.support.deployment_checks import TOKENS, create_api_client, post_trace_and_get_status, wait_for_stored_status
from tests.support.kafka_tls import PASSWORD, write_certificates
from tests.support.pipeline import read_log_entries
from tests.support.services import ROOT
from tests.support.traces import make_trace

pytestmark = pytest.mark.apache_kafka

WRONG_PASSWORD = "not-the-password"
ACL_ROW = re.compile(r"^\| `([\w-]+)` \| (topic|group|transactional id) \| `(\S+)` \| (.+) \|$", re.MULTILINE)


def parse_documented_acls():
    for user, resource, name, operations in ACL_ROW.findall((ROOT / "docs/operations/security.md").read_text()):
        kind = ResourceType[resource.upper().replace(" ", "_")]
        pattern = ResourcePatternType.PREFIXED if name.endswith("*") else ResourcePatternType.LITERAL
        for words in operations.split(", "):
            operation = AclOperation[words.upper().replace(" ", "_")]
            yield AclBinding(kind, name.rstrip("*"), pattern, f"User:{user}", "*", operation, AclPermissionType.ALLOW)


def list_visible_topics(variables):
    return TopicAdmin(KafkaClientFactory(load_settings(variables))).fetch_partition_counts()


@pytest.fixture
def user(secure_kafka, commands):
    """Gives the settings of a user who has the documented ACLs and no others."""
    acls, admin = list(parse_documented_acls()), AdminClient({"bootstrap.servers": secure_kafka.bootstrap})
    for name in {acl.principal.removeprefix("User:") for acl in acls}:
        secure_kafka.add_user(name)
    for creation in admin.create_acls(acls).values():
        creation.result()
    commands.env |= {"STREAMPROC_NAMESPACE": "evals.", "STREAMPROC_PARTITIONS": 2, "STREAMPROC_STORE": "sqlite:///s.db"}
    return lambda name: secure_kafka.get_sasl_settings(username=name)


def test_the_pipeline_runs_over_scram_and_tls_with_the_documented_acls(user, commands, bedrock):
    assert "created" in commands.run("setup", env=user("evals-setup")).stdout
    assert "exists" in commands.run("setup", env=user("evals-setup")).stdout
    pipeline = user("evals-pipeline") | {"STREAMPROC_TOKENS": TOKENS, "STREAMPROC_SPAN_GRACE_S": 0}
    worker, api = commands.start("worker", env=pipeline), start_api(commands, **pipeline)
    commands.run("publish", "-", stdin=json.dumps(make_trace(trace_id="published")), env=user("evals-app"))
    with create_api_client(api.url.rpartition(":")[2]) as client:
        spans = otlp.make_export_request(otlp.make_span(1, otlp.make_chat_attributes()))
        client.post("/v1/traces", content=spans, headers={"Content-Type": "application/x-protobuf"}).raise_for_status()
        assert post_trace_and_get_status(client, "posted") == "PASS"
        assert wait_for_stored_status(client, "published") == "PASS"
        assert wait_for_stored_status(client, otlp.TRACE_ID) == "PASS"
    worker.wait_until(lambda: "v1.0" in commands.run("stats").stdout, "the totals")
    doctor = commands.run("doctor", env=pipeline).stdout
    assert worker.stop() == 0
    assert not [entry for entry in read_log_entries(worker) if entry["level"].lower() == "error"]
    assert PASSWORD not in doctor + worker.output + api.output
    assert set(list_visible_topics(user("evals-app") | {"STREAMPROC_NAMESPACE": "evals."})) == {
        "feedback",
        "otlp-spans",
        "raw-traces",
    }


@pytest.mark.parametrize("command", ["worker", "setup", "publish -", "doctor"])
def test_wrong_password_prints_one_error(command, secure_kafka, commands):
    settings = secure_kafka.get_sasl_settings() | {
        "STREAMPROC_KAFKA_PASSWORD": WRONG_PASSWORD,
        "STREAMPROC_JUDGE": "local",
    }
    settings["STREAMPROC_STORE"] = "sqlite:///s.db"
    result = commands.run(*command.split(), stdin=json.dumps(make_trace()), env=settings, check=False)
    output = result.stdout + result.stderr
    (line,) = (line for line in output.splitlines() if re.search("kafka|sasl", line, re.IGNORECASE))
    assert result.returncode == 2
    assert "refused the credentials: check STREAMPROC_KAFKA_USERNAME and STREAMPROC_KAFKA_PASSWORD" in line
    assert WRONG_PASSWORD not in output


@pytest.mark.parametrize("mechanism", ["plain", "scram-sha-256", "mutual TLS"])
def test_the_other_mechanisms_connect(mechanism, secure_kafka):
    settings = (
        secure_kafka.get_mutual_tls_settings()
        if mechanism == "mutual TLS"
        else secure_kafka.get_sasl_settings(mechanism)
    )
    assert list_visible_topics(settings) == {}


def test_broker_certificate_from_unknown_ca_is_rejected(secure_kafka, tmp_path):
    write_certificates(tmp_path)
    with pytest.raises(KafkaConfigurationError, match="STREAMPROC_KAFKA_CA_FILE"):
        list_visible_topics(secure_kafka.get_sasl_settings() | {"STREAMPROC_KAFKA_CA_FILE": str(tmp_path / "ca.crt")})


def test_missing_client_certificate_is_reported(secure_kafka):
    settings = secure_kafka.get_mutual_tls_settings() | {
        "STREAMPROC_KAFKA_CERT_FILE": "",
        "STREAMPROC_KAFKA_KEY_FILE": "",
    }
    with pytest.raises(KafkaConfigurationError, match="STREAMPROC_KAFKA_CERT_FILE"):
        list_visible_topics(settings)


def test_the_docs_name_the_topics_that_hold_unredacted_text():
    section = (
        (ROOT / "docs/operations/security.md").read_text().partition("## Unredacted text")[2].partition("\n## ")[0]
    )
    unredacted = {name for name, topic in load_topic_definitions().items() if "unredacted" in topic.description}
    assert set(re.findall(r"^\| `([\w-]+)` \|", section, re.MULTILINE)) == unredacted
