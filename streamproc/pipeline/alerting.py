"""Feeds the alert webhook from the store role: with drift, and with the judge workers' reports on `judge-usage`."""

from functools import partial

from confluent_kafka import OFFSET_END, TopicPartition
from pydantic import ValidationError

from streamproc.alerts.drift_condition import find_drift_changes
from streamproc.alerts.judge_conditions import find_judge_changes
from streamproc.alerts.webhook import AlertWebhook
from streamproc.insights.drift_detection import Drift
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.quota.usage_registry import UsageRegistry, UsageReport
from streamproc.store import Store

_BATCH_SIZE = 10_000


class AlertMonitor:
    """Not thread-safe."""

    def __init__(self, url: str, store: Store, cluster: KafkaClientFactory) -> None:
        self._store = store
        self._webhook = AlertWebhook(url, store)
        self._consumer = cluster.create_consumer("store")
        self._partition = TopicPartition(cluster.qualify_name("judge-usage"), 0, OFFSET_END)

    def check_drift(self, drift: Drift) -> None:
        self._webhook.announce_changes(partial(find_drift_changes, drift))

    def check_judges(self) -> None:
        """Announce what the reports since the previous call show."""
        if not self._consumer.assignment():
            self._consumer.assign([self._partition])
        if reports := self._read_reports():
            self._webhook.announce_changes(partial(find_judge_changes, reports, self._store.clock()))

    def suspend_checks(self) -> None:
        """Discard the unread reports, which will be stale when checks resume."""
        self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()
        self._webhook.close()

    def _read_reports(self) -> list[UsageReport]:
        registry = UsageRegistry("")
        while records := self._consumer.consume(_BATCH_SIZE, 0):
            for record in records:
                if record.error():
                    continue  # librdkafka reconnects by itself
                try:
                    registry.add_report(
                        UsageReport.model_validate_json(record.value() or b""), record.timestamp()[1] / 1000
                    )
                except ValidationError:
                    continue
        return registry.get_peer_reports("judge")
