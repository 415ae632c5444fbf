"""A trained risk model: the numbers of a logistic regression. Scoring needs no numerical library."""

from math import exp
from operator import mul

from pydantic import BaseModel, ConfigDict, Field

from streamproc.core.contracts.records import TraceDict
from streamproc.risk.features import BUCKET_COUNT, Features, extract_features
from streamproc.risk.inputs import TextSource, build_trace_input

_MAX_LOG_ODDS = 6.9  # scores are in [0.001, 0.999]
_SCORE_DIGITS = 4


class RiskModel(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    source: TextSource
    intercept: float
    measure_weights: list[float]
    bucket_weights: list[float] = Field(min_length=BUCKET_COUNT, max_length=BUCKET_COUNT)

    def score_trace(self, trace: TraceDict) -> float:
        """Return the estimated chance that the judge does not pass `trace`."""
        return self.score_features(extract_features(build_trace_input(trace, self.source)))

    def score_features(self, features: Features) -> float:
        log_odds = (
            self.intercept
            + sum(map(mul, self.measure_weights, features.measures))
            + sum(map(self.bucket_weights.__getitem__, features.buckets))
        )
        return round(1 / (1 + exp(-min(max(log_odds, -_MAX_LOG_ODDS), _MAX_LOG_ODDS))), _SCORE_DIGITS)
