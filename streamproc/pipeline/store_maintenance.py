"""The store role's periodic tasks, on their own thread: pending reviews, drift, alerts and risk training."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from streamproc.annotations.reviews import publish_pending_reviews
from streamproc.insights.drift_gauges import DriftGauges
from streamproc.kafka.producer import DeliveryError
from streamproc.metrics.quality import RECOVERED_REVIEWS
from streamproc.pipeline.alerting import AlertMonitor
from streamproc.pipeline.risk_training import TrainingScheduler
from streamproc.runtime.agent import AgentContext
from streamproc.store import Store, StoreUnavailable

MAINTENANCE_INTERVAL_S = 5
_GAUGE_INTERVAL_S = 60
_MAX_LAG_RECORDS = 100_000

log = logging.getLogger(__name__)


class MaintenanceTasks:
    def __init__(self, store: Store, context: AgentContext) -> None:
        self._store = store
        self._producer = context.producer
        url = context.settings.worker.alert_webhook
        self._alerts = AlertMonitor(url.get_secret_value(), store, context.cluster) if url else None
        self._gauges = DriftGauges(store)
        self._training = TrainingScheduler(store) if context.settings.budget.uses_risk_model else None
        self._executor = ThreadPoolExecutor(1, "store-maintenance")
        self._running: Future[None] | None = None
        self._gauges_due_s = 0.0

    def start_tasks(self, lag: int) -> None:
        """Does nothing while the previous run is in progress."""
        if self._running is None or self._running.done():
            self._running = self._executor.submit(self._run_tasks, lag)

    def suspend_tasks(self) -> None:
        """A worker without partitions runs no tasks, and must not export stale rates."""
        self._executor.submit(self._clear_gauges)
        if self._alerts:
            self._executor.submit(self._alerts.suspend_checks)

    def close(self) -> None:
        self.suspend_tasks()
        if self._alerts:
            self._executor.submit(self._alerts.close)
        if self._training:
            self._executor.submit(self._training.close)
        self._executor.shutdown(wait=False)

    def _run_tasks(self, lag: int) -> None:
        # A review in a long backlog is already published, perhaps before the deduplication window.
        if lag < _MAX_LAG_RECORDS:
            _run_and_log_errors(
                lambda: RECOVERED_REVIEWS.inc(
                    publish_pending_reviews(self._store, self._publish_decision, MAINTENANCE_INTERVAL_S)
                )
            )
        if self._alerts:
            _run_and_log_errors(self._alerts.check_judges)
        if self._training:
            _run_and_log_errors(self._training.poll_training)
        if time.monotonic() >= self._gauges_due_s:
            _run_and_log_errors(self._refresh_gauges)

    def _refresh_gauges(self) -> None:
        drift = self._gauges.refresh_gauges()
        self._gauges_due_s = time.monotonic() + _GAUGE_INTERVAL_S
        if self._alerts:
            self._alerts.check_drift(drift)

    def _clear_gauges(self) -> None:
        self._gauges.clear_gauges()
        self._gauges_due_s = 0

    def _publish_decision(self, value: bytes, key: str) -> bool:
        self._producer.send_record("decisions", value, key)
        self._producer.flush_and_verify()
        return True


def _run_and_log_errors(task: Callable[[], None]) -> None:
    """A failed task must not stop the role's writes."""
    try:
        task()
    except (StoreUnavailable, DeliveryError) as error:
        log.warning("a maintenance task will be retried", extra={"cause": str(error)})
    except Exception:
        log.exception("a maintenance task failed")
