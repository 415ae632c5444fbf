"""Max-min fairness, which divides both the quota among workers and the verdicts among versions."""

from collections.abc import Iterable


def compute_max_min_share(demands: Iterable[float], supply: float) -> float:
    """Return the level at which `min(demand, level)` sums to `supply`, or one that meets every demand."""
    sorted_demands = sorted(demands)
    level = supply
    for satisfied_count, demand in enumerate(sorted_demands):
        level = supply / (len(sorted_demands) - satisfied_count)
        if demand >= level:
            break
        supply -= demand
    return level
