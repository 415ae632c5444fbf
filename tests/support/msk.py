"""An admin client for Apache Kafka that rejects the topic settings that MSK Serverless does not allow."""

from concurrent.futures import Future

from confluent_kafka import KafkaError, KafkaException

_EDITABLE = {"compression.type", "max.message.bytes", "message.timestamp.type", "retention.bytes", "retention.ms"}
_CREATION_ONLY = {"cleanup.policy"}


class ServerlessAdminClient:
    def __init__(self, admin):
        self._admin = admin

    def __getattr__(self, name):
        return getattr(self._admin, name)

    def create_topics(self, topics, **options):
        valid = [topic for topic in topics if topic.config.keys() <= _EDITABLE | _CREATION_ONLY]
        futures = self._admin.create_topics(valid, **options) if valid else {}
        return {topic.topic: _make_failure(KafkaError.INVALID_CONFIG) for topic in topics} | futures

    def incremental_alter_configs(self, resources):
        valid = [item for item in resources if {entry.name for entry in item.incremental_configs} <= _EDITABLE]
        futures = self._admin.incremental_alter_configs(valid) if valid else {}
        return {resource: _make_failure(KafkaError.POLICY_VIOLATION) for resource in resources} | futures


def _make_failure(code):
    future = Future()
    future.set_exception(KafkaException(KafkaError(code, "The setting is not configurable.")))
    return future
