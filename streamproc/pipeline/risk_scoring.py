"""Gives the gates the published risk models, without making them depend on the store."""

import logging
import threading

from streamproc.common.errors import StreamprocError
from streamproc.evaluation.gate_runner import GateRunner
from streamproc.metrics.pipeline import RISK_MODELS, RISK_SCORES
from streamproc.risk.scoring import CpuLimitedScorer, PublishedModels
from streamproc.settings import Settings
from streamproc.store import open_store

_REFRESH_INTERVAL_S = 60

log = logging.getLogger(__name__)


class RiskModelPoller:
    """Reads the store on its own thread. Nothing waits for that thread."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings.store
        self._models = PublishedModels()
        self._scorer = CpuLimitedScorer(self._models, settings.budget.risk_cpu_fraction)
        self._closed = threading.Event()
        if settings.budget.uses_risk_model:
            threading.Thread(target=self._poll_models, name="risk-models", daemon=True).start()

    def update_gates(self, gate_runner: GateRunner) -> None:
        """Call it on the gates' thread. While no model is published, they make no call to score a trace."""
        scorer = self._scorer
        gate_runner.score_risk = scorer.score_trace if self._models.models else None
        RISK_MODELS.set(len(self._models.models))
        RISK_SCORES.labels("scored").inc(scorer.scored_count)
        RISK_SCORES.labels("cpu_limit").inc(scorer.skipped_count)
        scorer.scored_count = scorer.skipped_count = 0

    def close(self) -> None:
        self._closed.set()

    def _poll_models(self) -> None:
        is_failing = False
        while not self._closed.is_set():
            try:
                with open_store(self._settings) as store:
                    self._models.refresh_models(store)
                is_failing = False
            except StreamprocError as error:
                if not is_failing:
                    log.warning("continuing without refreshing the risk models", extra={"cause": str(error)})
                is_failing = True
            self._closed.wait(_REFRESH_INTERVAL_S)
