"""Run with `STREAMPROC_STORE=sqlite:///experiments.db python -m pytest`."""

from support_agent import answer_case

from streamproc import Experiment


def test_every_case_passes():
    result = Experiment("cases.csv", prompt_version="local").run(answer_case)
    assert not result.failures, result.render_markdown()
