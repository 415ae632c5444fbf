"""Small versions of `benchmarks.memory`: the worst valid input stays within the chart's memory limits."""

import sys

import pytest

from tests.support import worst_case

pytestmark = [pytest.mark.apache_kafka, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]


@pytest.mark.parametrize(
    ("role", "run_scenario", "shape", "count"),
    [
        ("gate", worst_case.drain_gate, "log_lines", 1000),
        ("gate", worst_case.drain_gate, "nested", 3),
        ("judge", worst_case.drain_judge, "rows", 12),
        ("api", worst_case.drain_api, "rows", 12),
    ],
)
def test_peak_memory_is_within_the_limit(pipeline, role, run_scenario, shape, count):
    process = run_scenario(pipeline, shape, count)

    assert worst_case.get_peak_memory_mib(process) < worst_case.get_memory_limit_mib(role)
