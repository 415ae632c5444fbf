"""Exchanges usage reports with the other workers over `judge-usage`, on a dedicated thread."""

import threading
import time
import uuid
from abc import ABC, abstractmethod
from math import inf

from confluent_kafka import Consumer, Message, TopicPartition
from pydantic import ValidationError

from streamproc.http.io_thread import get_io_thread
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer, DeliveryError
from streamproc.metrics.budget import DAILY_BUDGET, QUOTA_FRACTION, QUOTA_RATE_MULTIPLIER, SPENT_TODAY
from streamproc.metrics.judge import PAUSED
from streamproc.quota.quota_coordinator import QuotaCoordinator
from streamproc.quota.rate_limiter import QuotaLimiter
from streamproc.quota.usage_registry import Reporter, UsageRegistry, UsageReport

_TOPIC = "judge-usage"
_TAIL_RECORDS = 1000
_REPORT_INTERVAL_S = 0.5
_CONFIRMATION_TIMEOUT_S = 3.0
_POLL_TIMEOUT_S = 0.05
_TIMEOUT_S = 30
_RECENT_RESPONSE_S = 30


class UsageReporter(ABC):
    """Reads the tail of the topic on construction. After `start_reporting`, it reports twice a second."""

    def __init__(self, cluster: KafkaClientFactory, producer: BufferedProducer, role: Reporter) -> None:
        self.registry = UsageRegistry(uuid.uuid4().hex[:16])
        self._role = role
        self._producer = producer
        self._unconfirmed: UsageReport | None = None
        self._sequence = 0
        self._error: Exception | None = None
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._run_report_loop, name=f"{role}-usage", daemon=True)
        self._consumer = cluster.create_consumer(role)
        try:
            self._read_tail(self._consumer, cluster.qualify_name(_TOPIC))
        except BaseException:
            self._consumer.close()
            raise

    @abstractmethod
    def populate_report(self, report: UsageReport) -> None:
        """Add this worker's values to its next report."""

    @abstractmethod
    def on_report_confirmed(self, report: UsageReport) -> None:
        """Called when the last report has been consumed back from the topic."""

    def start_reporting(self) -> None:
        self._thread.start()

    def raise_if_failed(self) -> None:
        """Raise the exception that ended the reporting thread, if any."""
        if self._error:
            raise self._error

    def close(self) -> None:
        self._closing.set()
        self._thread.join(2)

    def _read_tail(self, consumer: Consumer, topic: str) -> None:
        start_offset, end_offset = consumer.get_watermark_offsets(TopicPartition(topic, 0), _TIMEOUT_S)
        position = max(start_offset, end_offset - _TAIL_RECORDS)
        consumer.assign([TopicPartition(topic, 0, position)])
        self.registry.advance_day(time.time())
        while position < end_offset:
            record = consumer.poll(_TIMEOUT_S)
            if record is None:
                raise DeliveryError(f"reading {topic} timed out after {_TIMEOUT_S} s")
            self._receive_report(record)
            position = max(position, (record.offset() or 0) + 1)

    def _run_report_loop(self) -> None:
        try:
            last_report_s = -_CONFIRMATION_TIMEOUT_S
            while not self._closing.is_set():
                interval_s = _CONFIRMATION_TIMEOUT_S if self._unconfirmed else _REPORT_INTERVAL_S
                if time.monotonic() - last_report_s >= interval_s:
                    last_report_s = time.monotonic()
                    self._send_report()
                if (record := self._consumer.poll(_POLL_TIMEOUT_S)) is not None:
                    self._receive_report(record)
            self._send_report(leaving=True)
            self._producer.client.flush(1)
        except Exception as error:
            self._error = error
        finally:
            self._consumer.close()

    def _send_report(self, leaving: bool = False) -> None:
        registry = self.registry
        registry.advance_day(time.time())
        self._sequence += 1
        report = self._unconfirmed = UsageReport(
            worker=registry.worker,
            role=self._role,
            sequence=self._sequence,
            leaving=leaving,
            day=registry.day,
            claims=registry.claims,
            usage=registry.usage,
        )
        self.populate_report(report)
        self._producer.send_record(
            _TOPIC, report.model_dump_json(exclude_defaults=True).encode(), registry.worker, partition=0
        )

    def _receive_report(self, record: Message) -> None:
        if record.error():
            return  # librdkafka reconnects by itself, and until then no claim is confirmed
        try:
            report = UsageReport.model_validate_json(record.value() or b"")
        except ValidationError:
            return
        self.registry.add_report(report, record.timestamp()[1] / 1000)
        unconfirmed = self._unconfirmed
        if unconfirmed and (report.worker, report.sequence) == (unconfirmed.worker, unconfirmed.sequence):
            self._unconfirmed = None
            self.on_report_confirmed(unconfirmed)


class JudgeUsageReporter(UsageReporter):
    """Sets the fraction of the quota and of the daily budget that `limiter` may use."""

    def __init__(
        self, cluster: KafkaClientFactory, producer: BufferedProducer, limiter: QuotaLimiter, role: Reporter
    ) -> None:
        super().__init__(cluster, producer, role)
        self.backlog = 0
        self._limiter = limiter
        self._coordinator = QuotaCoordinator(limiter)
        self.start_reporting()

    def populate_report(self, report: UsageReport) -> None:
        report.backlog = self.backlog
        get_io_thread().run_function(lambda: self._coordinator.claim_quota(self.registry, report, time.monotonic()))
        self._report_alert_conditions(report)

    def on_report_confirmed(self, report: UsageReport) -> None:
        get_io_thread().run_function(lambda: self._coordinator.confirm_claim(self.registry, report, time.monotonic()))
        quota, budget = self._limiter.quota, self._limiter.budget
        QUOTA_FRACTION.set(quota.quota_fraction)
        QUOTA_RATE_MULTIPLIER.set(quota.rate_multiplier)
        DAILY_BUDGET.set(budget.cap_usd)
        SPENT_TODAY.set(budget.spent_usd + budget.peer_spent_usd)

    def _report_alert_conditions(self, report: UsageReport) -> None:
        budget, last_response_s = self._limiter.budget, self._limiter.last_response_s
        samples = (sample for metric in PAUSED.collect() for sample in metric.samples)
        report.paused_models = [sample.labels["model"] for sample in samples if sample.value]
        report.is_answered = last_response_s > max(time.monotonic() - _RECENT_RESPONSE_S, 0)
        report.budget_usd = budget.cap_usd if budget.cap_usd < inf else 0
        report.is_budget_spent = budget.is_spent(report.usage[2] if report.usage else 0)
