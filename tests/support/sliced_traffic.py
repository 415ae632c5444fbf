"""Simulated traffic of two versions, with 180 tenants and 20 tools, summed as `explain` reads it from the archive."""

import random
from collections import defaultdict
from typing import NamedTuple

from streamproc.core.contribution import CLUSTER_BIN_COUNT
from streamproc.insights.explanation.causes import find_causes
from streamproc.insights.statistics.binned_rates import BinSums

TENANTS = [("metadata.tenant", f"tenant-{number}") for number in range(180)]
TOOLS = [("tool", f"tool-{number}") for number in range(20)]
PLANTED_FALL = 0.15
GATE_PASS_RATE = 0.97


class Traffic(NamedTuple):
    first_tenant_traces: int = 600
    """On each side. The first tenant is the one in which a fall is planted."""
    other_tenant_traces: int = 60
    sample_rate: float = 1
    turns_per_session: int = 1
    """A session's turns all have one outcome, which is the worst case."""
    overall_fall: float = 0


def simulate_sums(seed, traffic, planted=None):
    """Each tenant has a pass rate of its own, from 75% to 95%. Each trace calls one tool."""
    rng, turns = random.Random(seed), traffic.turns_per_session
    sums = defaultdict(lambda: (BinSums.create_empty(), BinSums.create_empty()))
    weight, draw = 1 / traffic.sample_rate, rng.random
    for tenant in TENANTS:
        base_rate = rng.uniform(0.75, 0.95)
        trace_count = traffic.first_tenant_traces if tenant == TENANTS[0] else traffic.other_tenant_traces
        for side in (0, 1):
            for _ in range(trace_count // turns):
                tool, index = TOOLS[int(draw() * len(TOOLS))], int(draw() * CLUSTER_BIN_COUNT)
                outcome = draw()
                rate = base_rate - side * (traffic.overall_fall + PLANTED_FALL * (planted in (tenant, tool)))
                is_judged = outcome < GATE_PASS_RATE and draw() < traffic.sample_rate
                for name in (tenant, tool):
                    bins = sums[name][side]
                    bins.traces[index] += turns
                    bins.gate_passed[index] += turns * (outcome < GATE_PASS_RATE)
                    if is_judged:
                        bins.judged[index] += turns
                        bins.weight[index] += turns * weight
                        bins.passed_weight[index] += turns * weight * (outcome < rate)
                        bins.squared_weight[index] += turns * weight * weight
    overall = tuple(
        BinSums(
            *(
                list(map(sum, zip(*columns, strict=True)))
                for columns in zip(*(sums[tool][side] for tool in TOOLS), strict=True)
            )
        )
        for side in (0, 1)
    )
    return overall, sums


def find_first_cause(seed, traffic, planted=None):
    """Return the key and value of the cause that ranks first, or None."""
    causes, slice_count = find_causes(*simulate_sums(seed, traffic, planted))
    assert slice_count == len(TENANTS) + len(TOOLS)
    return (causes[0].key, causes[0].value) if causes else None
