"""Exports pass rates and drift as Prometheus gauges."""

from prometheus_client import Gauge

from streamproc.insights.drift_detection import ApplicationDrift, Drift, DriftDetector, VersionDrift
from streamproc.metrics.quality import (
    APPLICATION_PASS_RATE_DROP,
    DRIFT_BASELINE,
    GATE_PASS_RATE,
    PASS_RATE,
    PASS_RATE_DROP,
    REFRESHED,
)
from streamproc.store import Store

MAX_VERSIONS = 50
"""Bounds the label cardinality, because producers can send any name. Those with most traces are exported."""

_Series = tuple[Gauge, tuple[str, ...]]


class DriftGauges:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._detector = DriftDetector(store)
        self._exported_series: set[_Series] = set()

    def refresh_gauges(self) -> Drift:
        """Blocks on the store. If that raises `StoreUnavailable`, the gauges keep their values."""
        drift = self._detector.measure_drift()
        values: dict[_Series, float | None] = {}
        for application in drift.applications[:MAX_VERSIONS]:
            values |= _build_application_values(application)
        for version in drift.versions[:MAX_VERSIONS]:
            values |= _build_version_values(version)
        self._set_values({series: value for series, value in values.items() if value is not None})
        REFRESHED.set(self._store.clock())
        return drift

    def clear_gauges(self) -> None:
        self._set_values({})

    def _set_values(self, values: dict[_Series, float]) -> None:
        for gauge, labels in self._exported_series - values.keys():
            gauge.remove(*labels)
        for (gauge, labels), value in values.items():
            gauge.labels(*labels).set(value)
        self._exported_series = set(values)


def _build_application_values(application: ApplicationDrift) -> dict[_Series, float | None]:
    labels = (application.application,)
    return {
        (APPLICATION_PASS_RATE_DROP, labels): application.drop,
        (DRIFT_BASELINE, labels): application.drop is not None,
    }


def _build_version_values(version: VersionDrift) -> dict[_Series, float | None]:
    labels = version.prompt_version, version.model_version, version.policy_id, version.application
    rates = version.last_day
    return {
        (GATE_PASS_RATE, labels): rates.gate_pass_rate.value,
        (PASS_RATE, labels): rates.pass_rate.value if rates.pass_rate else None,
        (PASS_RATE_DROP, labels): version.drop,
    }
