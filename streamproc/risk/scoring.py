"""Scores traces with the published models."""

import logging
import time
from collections.abc import Callable

from pydantic import ValidationError

from streamproc.core.contracts.records import TraceDict
from streamproc.core.contracts.trace_fields import get_application
from streamproc.risk.features import FEATURE_VERSION
from streamproc.risk.model import RiskModel
from streamproc.store import RiskModelEntry, Store

_BURST_S = 1  # the allowance of this long can be spent at once

log = logging.getLogger(__name__)


class PublishedModels:
    """One thread can refresh the models while another scores."""

    def __init__(self) -> None:
        self.models: dict[tuple[str, str], RiskModel] = {}
        """By application and rubric hash."""
        self._models_by_entry: dict[RiskModelEntry, RiskModel | None] = {}

    def refresh_models(self, store: Store) -> None:
        """Reads only the models that changed. After `StoreUnavailable`, the previous ones remain."""
        known = self._models_by_entry
        self._models_by_entry = {
            entry: known[entry] if entry in known else _load_model(store, entry)
            for entry in store.risk_models.list_entries()
            if entry.feature_version == FEATURE_VERSION
        }
        self.models = {
            (entry.application, entry.rubric_hash): model for entry, model in self._models_by_entry.items() if model
        }

    def get_model(self, trace: TraceDict, rubric_hash: str) -> RiskModel | None:
        return self.models.get((get_application(trace), rubric_hash))

    def score_trace(self, trace: TraceDict, rubric_hash: str) -> float | None:
        model = self.get_model(trace, rubric_hash)
        return _score_or_log_error(model, trace) if model else None


def _score_or_log_error(model: RiskModel, trace: TraceDict) -> float | None:
    """A score is optional, and an exception would stop the trace's partition."""
    try:
        return model.score_trace(trace)
    except Exception as error:
        log.warning("a trace has no risk score", extra={"cause": type(error).__name__})  # its message can hold text
        return None


def _load_model(store: Store, entry: RiskModelEntry) -> RiskModel | None:
    try:
        return RiskModel.model_validate_json(store.risk_models.read_body(entry))
    except ValidationError:
        log.warning("ignoring an invalid risk model", extra={"application": entry.application})
        return None


class CpuLimitedScorer:
    """A token bucket of CPU time. Whether a trace is scored depends only on the traces before it."""

    def __init__(
        self,
        models: PublishedModels,
        cpu_fraction: float,
        clock: Callable[[], float] = time.monotonic,
        cpu_clock: Callable[[], float] = time.thread_time,
    ) -> None:
        self._models = models
        self._cpu_fraction = cpu_fraction
        self._clock = clock
        self._cpu_clock = cpu_clock
        self._resume_at_s = clock() - _BURST_S
        self.scored_count = 0
        self.skipped_count = 0

    def score_trace(self, trace: TraceDict, rubric_hash: str) -> float | None:
        model = self._models.get_model(trace, rubric_hash)
        if model is None:
            return None
        now_s = self._clock()
        if now_s < self._resume_at_s:
            self.skipped_count += 1
            return None
        started_s = self._cpu_clock()
        risk_score = _score_or_log_error(model, trace)
        cost_s = (self._cpu_clock() - started_s) / self._cpu_fraction
        self._resume_at_s = max(self._resume_at_s, now_s - _BURST_S) + cost_s
        self.scored_count += 1
        return risk_score
