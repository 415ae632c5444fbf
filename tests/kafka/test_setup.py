import pytest
from confluent_kafka.admin import ConfigResource

from streamproc.kafka.admin import KafkaConfigurationError, TopicAdmin
from streamproc.kafka.topics import load_topic_definitions
from tests.support.msk import ServerlessAdminClient
from tests.support.pipeline import PARTITIONS, Pipeline
from tests.support.polling import wait_until

pytestmark = pytest.mark.apache_kafka


@pytest.fixture
def pipeline(commands, kafka, namespace):
    with Pipeline(commands, kafka, namespace) as started:
        yield started


def fetch_topic_config(pipeline, topic):
    admin, resource = (
        pipeline.cluster.create_admin_client(),
        ConfigResource("topic", pipeline.cluster.qualify_name(topic)),
    )
    return {name: entry.value for name, entry in admin.describe_configs([resource])[resource].result().items()}


def test_setup_applies_topic_definitions_idempotently(pipeline):
    pipeline.set_topic_config("decisions", "retention.ms", "9999999999")

    output = pipeline.commands.run("setup").stdout

    assert output.count(": exists") == len(load_topic_definitions())
    assert TopicAdmin(pipeline.cluster).check_topics()["raw-traces"] == PARTITIONS
    assert fetch_topic_config(pipeline, "raw-traces")["retention.ms"] == str(7 * 86_400_000)
    assert fetch_topic_config(pipeline, "dead-letters")["retention.ms"] == str(30 * 86_400_000)
    assert fetch_topic_config(pipeline, "run-groups")["cleanup.policy"] == "compact"
    assert fetch_topic_config(pipeline, "decisions")["retention.ms"] == "9999999999"


def test_setup_rejects_changed_partition_count(pipeline):
    result = pipeline.commands.run("setup", env={"STREAMPROC_PARTITIONS": 8}, check=False)

    assert result.returncode == 2
    assert f"set STREAMPROC_PARTITIONS={PARTITIONS}" in result.stderr
    assert TopicAdmin(pipeline.cluster).check_topics()["raw-traces"] == PARTITIONS


def test_teardown_deletes_topics_only_after_confirmation(pipeline):
    assert pipeline.commands.run("teardown", stdin="no\n", check=False).returncode == 2
    assert TopicAdmin(pipeline.cluster).check_topics()

    pipeline.commands.run("teardown", stdin="yes\n")

    wait_until(lambda: not TopicAdmin(pipeline.cluster).fetch_partition_counts(), "the topics to go")
    result = pipeline.commands.run("worker", "gate", check=False)
    assert result.returncode == 2
    assert "run `streamproc setup`" in result.stderr


def test_setup_omits_only_the_settings_that_msk_serverless_rejects(commands, kafka, namespace, monkeypatch, request):
    pipeline = Pipeline(commands, kafka, namespace)
    request.addfinalizer(pipeline.__exit__)
    create_client = pipeline.cluster.create_admin_client
    with monkeypatch.context() as patch:
        patch.setattr(
            pipeline.cluster, "create_admin_client", lambda config: ServerlessAdminClient(create_client(config))
        )
        admin = TopicAdmin(pipeline.cluster)

    created = admin.provision_topics(PARTITIONS)
    pipeline.set_topic_config("rollups", "max.message.bytes", "1000")
    updated = admin.provision_topics(PARTITIONS)

    note = "the broker does not allow setting"
    assert created[f"{namespace}rollups"] == f"created; {note} min.insync.replicas, segment.bytes, segment.ms"
    assert updated[f"{namespace}rollups"] == f"exists; {note} segment.bytes, segment.ms"
    assert updated[f"{namespace}decisions"] == "exists"
    expected = {key: value for key, value in load_topic_definitions()["rollups"].config.items() if "segment" not in key}
    wait_until(lambda: expected.items() <= fetch_topic_config(pipeline, "rollups").items(), "the defined settings")

    pipeline.set_topic_config("run-groups", "cleanup.policy", "delete")
    with pytest.raises(KafkaConfigurationError, match="run-groups"):
        admin.provision_topics(PARTITIONS)
