"""The policies that a trial cycles through. They differ in their threshold and their sample rate."""

from typing import NamedTuple

import yaml

from streamproc.settings import load_settings
from tests.support.services import ROOT

FUNCTION_GATE_APPLICATION = "function-gate"
OVERSAMPLED_MODEL = "weak"
"""Its traces all fail, and are sampled at ten times the rate. A pass rate that ignores weights is too low."""


class Revision(NamedTuple):
    pass_score: float
    sample_rate_factor: float


_REVISIONS = (Revision(0.7, 1), Revision(0.4, 1.5), Revision(0.7, 0.5))  # the last has the id of the first


class PolicySchedule:
    def __init__(self, directory, sample_rate):
        self.pass_scores = {}
        """By policy id."""
        self._index = 0
        self._environments = [
            self._write_policy(directory / f"policy-{index}.yaml", pass_score, sample_rate * factor)
            for index, (pass_score, factor) in enumerate(_REVISIONS)
        ]

    def get_environment(self):
        return self._environments[self._index % len(_REVISIONS)]

    def select_next_policy(self):
        self._index += 1

    def _write_policy(self, path, pass_score, sample_rate):
        rules = [
            {"name": "oversampled", "when": {"model_version": OVERSAMPLED_MODEL}, "sample_rate": sample_rate * 10},
            {
                "name": "function",
                "when": {"application": FUNCTION_GATE_APPLICATION},
                "gates": {"functions": {"OWN": "tests.support.faults:run_faulty_gate"}},
            },
        ]
        path.write_text(yaml.safe_dump({"judge": {"pass_score": pass_score}, "rules": rules}))
        environment = {"STREAMPROC_POLICY": str(path), "STREAMPROC_JUDGE_SAMPLE_RATE": str(sample_rate)}
        for policy in load_settings(environment).policy.load_policies().all:
            self.pass_scores[policy.id] = pass_score
        return environment | {"PYTHONPATH": str(ROOT)}
