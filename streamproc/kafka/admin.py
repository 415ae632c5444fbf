"""Creates, checks and removes the declared topics."""

import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.cimpl import NewPartitions, NewTopic

from streamproc.common.errors import StreamprocError
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.security import describe_security_error
from streamproc.kafka.topics import Topic, load_topic_definitions

_TIMEOUT_S = 30
_CONNECT_TIMEOUT_S = 10
_REPLICAS = 3
_TUNING_SETTINGS = ("compression.type", "min.insync.replicas", "segment.bytes", "segment.ms")
"""Managed services, such as MSK Serverless and Express, reject some of these. A topic is usable without them."""
_REJECTED_SETTING_CODES = (KafkaError.INVALID_CONFIG, KafkaError.POLICY_VIOLATION, KafkaError.INVALID_REQUEST)

Configs = Mapping[str, Mapping[str, str]]
"""Settings by qualified topic name."""


class KafkaUnreachableError(StreamprocError):
    """No broker responded. The error may be transient."""


class KafkaConfigurationError(StreamprocError):
    """The broker rejects the credentials or a request, or its topics do not match their definitions."""


class TopicAdmin:
    def __init__(self, cluster: KafkaClientFactory) -> None:
        self._cluster = cluster
        self._errors = errors = list[KafkaError]()
        self._admin = cluster.create_admin_client({"error_cb": errors.append, "log_level": 0})
        self._broker_count = 1
        self._rejected_settings: defaultdict[str, list[str]] = defaultdict(list)

    def fetch_partition_counts(self, extra_names: Iterable[str] = ()) -> dict[str, int]:
        """Return the partition counts of the defined topics and of `extra_names`, omitting missing topics.

        Raises `KafkaUnreachableError`, or `KafkaConfigurationError` if TLS or SASL fails.
        """
        deadline = time.monotonic() + _CONNECT_TIMEOUT_S
        while True:
            self._errors.clear()
            self._admin.poll(0)  # serves the OAuth callback
            try:
                metadata = self._admin.list_topics(timeout=2)
                break
            except KafkaException as error:
                self._admin.poll(0)
                if security_error := next(filter(None, map(describe_security_error, self._errors)), None):
                    raise KafkaConfigurationError(security_error) from None
                if time.monotonic() > deadline:
                    raise KafkaUnreachableError(
                        f"cannot reach Kafka at {self._cluster.bootstrap} (STREAMPROC_KAFKA): {error.args[0].str()}; "
                        "if it is up, check that STREAMPROC_KAFKA_TLS and STREAMPROC_KAFKA_SASL match its listener"
                    ) from None
        self._broker_count = len(metadata.brokers)
        topics = {
            name: metadata.topics.get(self._cluster.qualify_name(name))
            for name in (*load_topic_definitions(), *extra_names)
        }
        return {name: len(topic.partitions) for name, topic in topics.items() if topic and topic.partitions}

    def check_topics(self, names: Collection[str] = ()) -> dict[str, int]:
        """Like `fetch_partition_counts`, but raises unless `names` (by default all defined topics) are usable."""
        counts, definitions = self.fetch_partition_counts(names), load_topic_definitions()
        if missing := [name for name in names or definitions if name not in counts]:
            hint = "run `streamproc setup`" if definitions.keys() >= set(missing) else "create them"
            raise KafkaConfigurationError(
                f"topics are missing: {', '.join(map(self._cluster.qualify_name, missing))}; {hint}"
            )
        fixed_names = [name for name, topic in definitions.items() if topic.partitions == "fixed" and name in counts]
        self._check_copartitioned({name: counts[name] for name in fixed_names})
        return counts

    def provision_changelog(self, changelog: Topic, sources: Sequence[str]) -> None:
        """Create `changelog`, or add partitions to it, so that it has one for each partition of `sources`."""
        counts = self.fetch_partition_counts([changelog.name, *sources])
        self._check_copartitioned({name: counts[name] for name in sources})
        partition_count = counts[sources[0]]
        if changelog.name not in counts:
            self._create_topics([changelog], partition_count)
        elif counts[changelog.name] < partition_count:
            self._add_partitions(changelog.name, partition_count)
        else:
            return
        self._wait_for_metadata({changelog.name: partition_count})

    def provision_topics(self, partitions: int) -> dict[str, str]:
        """Create or update every defined topic, and return the outcome for each. Idempotent."""
        counts, topics = self.fetch_partition_counts(), load_topic_definitions()
        for name, count in counts.items():
            if topics[name].partitions == "fixed" and count != partitions:
                raise KafkaConfigurationError(
                    f"{self._cluster.qualify_name(name)} has {count} partitions and tables depend on that, so it "
                    f"cannot change to {partitions}; set STREAMPROC_PARTITIONS={count}, or use a new "
                    "STREAMPROC_NAMESPACE"
                )
        outcomes = {name: "exists" if name in counts else "created" for name in topics}
        if missing := [topic for name, topic in topics.items() if name not in counts]:
            self._create_topics(missing, partitions)
        self._alter_settings(self._fetch_outdated_settings([topics[name] for name in counts]))
        for name, count in counts.items():
            if count < topics[name].get_partition_count(partitions):
                self._add_partitions(name, partitions)
                outcomes[name] = f"grown to {partitions} partitions"
        self._wait_for_metadata(dict.fromkeys(topics, 1))
        for name in topics:
            if settings := self._rejected_settings.pop(self._cluster.qualify_name(name), None):
                outcomes[name] += f"; the broker does not allow setting {', '.join(settings)}"
        return {self._cluster.qualify_name(name): outcome for name, outcome in outcomes.items()}

    def delete_topics(self) -> list[str]:
        """Delete the topics, and with them the roles' offsets. Returns the names."""
        names = [self._cluster.qualify_name(name) for name in self.fetch_partition_counts()]
        if names:
            self._wait_for_results(self._admin.delete_topics(names), KafkaError.UNKNOWN_TOPIC_OR_PART)
        return names

    def _check_copartitioned(self, counts: Mapping[str, int]) -> None:
        if len(set(counts.values())) > 1:
            details = ", ".join(f"{self._cluster.qualify_name(name)} has {count}" for name, count in counts.items())
            raise KafkaConfigurationError(f"tables need these topics to have equal partition counts, but {details}")

    def _create_topics(self, topics: Iterable[Topic], partitions: int) -> None:
        replicas = min(_REPLICAS, self._broker_count)
        # With three replicas, an acknowledged record survives the loss of any one broker.
        durability = {"min.insync.replicas": str(max(1, replicas - 1))}
        by_name = {self._cluster.qualify_name(topic.name): topic for topic in topics}

        def request_topics(configs: Configs, *ignored_codes: int) -> list[str]:
            new_topics = [
                NewTopic(name, by_name[name].get_partition_count(partitions), replicas, config=dict(config))
                for name, config in configs.items()
            ]
            futures = self._admin.create_topics(new_topics, request_timeout=_TIMEOUT_S)
            return self._wait_for_results(futures, KafkaError.TOPIC_ALREADY_EXISTS, *ignored_codes)

        configs = {name: topic.config | durability for name, topic in by_name.items()}
        if rejected := {name: configs[name] for name in request_topics(configs, *_REJECTED_SETTING_CODES)}:
            request_topics(_select_settings(rejected, lambda key: key not in _TUNING_SETTINGS))
            self._wait_for_metadata({by_name[name].name: 1 for name in rejected})
            self._alter_settings(_select_settings(rejected, _TUNING_SETTINGS.__contains__))

    def _add_partitions(self, name: str, total_count: int) -> None:
        futures = self._admin.create_partitions([NewPartitions(self._cluster.qualify_name(name), total_count)])
        self._wait_for_results(futures, KafkaError.INVALID_PARTITIONS)  # another process added them first

    def _wait_for_metadata(self, min_counts: Mapping[str, int]) -> None:
        deadline = time.monotonic() + _TIMEOUT_S
        while time.monotonic() < deadline:
            counts = self.fetch_partition_counts(min_counts)
            if all(counts.get(name, 0) >= min_count for name, min_count in min_counts.items()):
                return
            time.sleep(0.05)

    def _fetch_outdated_settings(self, topics: Sequence[Topic]) -> Configs:
        """Return the defined values that differ from the broker's. MSK Serverless rejects even an unchanged one."""
        expected = {self._cluster.qualify_name(topic.name): topic.config for topic in topics}
        resources = [ConfigResource(ResourceType.TOPIC, name) for name in expected]
        futures = self._admin.describe_configs(resources) if resources else {}
        self._wait_for_results(futures)
        outdated = {}
        for resource, future in futures.items():
            actual = {key: set((entry.value or "").split(",")) for key, entry in future.result().items()}
            # The operator may have raised the retention of an existing topic; resetting it could delete records.
            outdated[resource.name] = {
                key: value
                for key, value in expected[resource.name].items()
                if key != "retention.ms" and actual.get(key) != set(value.split(","))
            }
        return outdated

    def _alter_settings(self, configs: Configs) -> None:
        """Send each tuning setting in a request of its own, so that a rejected one does not fail the others."""
        self._request_alteration(_select_settings(configs, lambda key: key not in _TUNING_SETTINGS))
        for key in _TUNING_SETTINGS:
            for resource in self._request_alteration(_select_settings(configs, key.__eq__), *_REJECTED_SETTING_CODES):
                self._rejected_settings[resource.name].append(key)

    def _request_alteration(self, configs: Configs, *ignored_codes: int) -> list[ConfigResource]:
        resources = [
            ConfigResource(
                ResourceType.TOPIC,
                name,
                incremental_configs=[
                    ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
                    for key, value in config.items()
                ],
            )
            for name, config in configs.items()
            if config
        ]
        futures = self._admin.incremental_alter_configs(resources) if resources else {}
        return self._wait_for_results(futures, *ignored_codes)

    def _wait_for_results(self, futures: Mapping[Any, "Future[Any]"], *ignored_codes: int) -> list[Any]:
        """Raise for an error that is not in `ignored_codes`. Return the resources with a rejected setting."""
        rejected_resources = []
        for resource, future in futures.items():
            try:
                future.result()
            except KafkaException as error:
                if error.args[0].code() not in ignored_codes:
                    raise KafkaConfigurationError(
                        f"Kafka rejected the change to {resource}: {error.args[0].str()}"
                    ) from None
                if error.args[0].code() in _REJECTED_SETTING_CODES:
                    rejected_resources.append(resource)
        return rejected_resources


def _select_settings(configs: Configs, is_selected: Callable[[str], bool]) -> Configs:
    return {name: {key: value for key, value in config.items() if is_selected(key)} for name, config in configs.items()}
