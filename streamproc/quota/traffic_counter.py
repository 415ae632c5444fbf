"""Recent traffic by application, prompt version and model version, in bounded memory."""

from dataclasses import dataclass, field

from streamproc.core.active_sampling import ActiveRate

_MAX_VERSIONS = 64
_MAX_CANDIDATES = 4096
_PROMOTION_COUNTS = frozenset(2**power for power in range(2, 40))
_EVICTION_THRESHOLD = 0.1

Version = tuple[str, str, str]
"""Application, prompt version and model version."""


@dataclass(slots=True)
class Stratum:
    trace_count: float = 0
    active_rate: ActiveRate = field(default_factory=ActiveRate)


class TrafficCounter:
    """Heavy-hitter counter: each of the busiest versions has a stratum, and all others share an overflow stratum."""

    def __init__(self) -> None:
        self.by_version: dict[str, dict[str, dict[str, Stratum]]] = {}
        """Nested, because three string lookups are faster than one tuple lookup."""
        self._strata: dict[Version, Stratum] = {}
        self._overflow = Stratum()
        self._candidates: dict[Version, int] = {}

    def assign_stratum(self, version: Version) -> Stratum:
        """Return the stratum for a `version` that is not in `by_version`."""
        candidates = self._candidates
        if len(candidates) >= _MAX_CANDIDATES:
            candidates.clear()
        count = candidates[version] = candidates.get(version, 0) + 1
        if count not in _PROMOTION_COUNTS or not self._ensure_capacity(count):
            return self._overflow
        prior_count = min(candidates.pop(version) - 1, self._overflow.trace_count)
        self._overflow.trace_count -= prior_count
        stratum = self._strata[version] = Stratum(prior_count)
        application, prompt, model = version
        self.by_version.setdefault(application, {}).setdefault(prompt, {})[model] = stratum
        return stratum

    def decay_counts(self, factor: float) -> None:
        self._overflow.trace_count *= factor
        for version, stratum in list(self._strata.items()):
            stratum.trace_count *= factor
            if stratum.trace_count < _EVICTION_THRESHOLD:
                self._evict_version(version)

    def get_counts(self) -> list[float]:
        return [self._overflow.trace_count, *(stratum.trace_count for stratum in self._strata.values())]

    def _ensure_capacity(self, count: int) -> bool:
        if len(self._strata) < _MAX_VERSIONS:
            return True
        least_frequent = min(self._strata, key=lambda version: self._strata[version].trace_count)
        if self._strata[least_frequent].trace_count >= count:
            return False
        self._evict_version(least_frequent)
        return True

    def _evict_version(self, version: Version) -> None:
        self._overflow.trace_count += self._strata.pop(version).trace_count
        application, prompt, model = version
        by_prompt = self.by_version[application]
        del by_prompt[prompt][model]
        if not by_prompt[prompt]:
            del by_prompt[prompt]
        if not by_prompt:
            del self.by_version[application]
