"""The outcome of training."""

from streamproc.common.result_model import Result
from streamproc.risk.inputs import TextSource


class HeldOutCheck(Result):
    """Measured on verdicts that the model was not trained on."""

    verdict_count: int
    auroc: float | None
    """None if all of the verdicts are equal."""
    gain: float
    """How many uniformly sampled verdicts narrow an interval as much as one verdict does with the model."""
    is_significant: bool
    """Whether the gain exceeds 1 with 95% confidence."""


class TrainingResult(Result):
    application: str
    rubric_hash: str
    verdict_count: int = 0
    source: TextSource | None = None
    other_groups: HeldOutCheck | None = None
    later_traces: HeldOutCheck | None = None
    """None if the verdicts' timestamps do not divide them into an earlier and a later part."""
    rejection: str | None = None
    """Why no model is used. None if the model is published."""
    is_retired: bool = False
    """Whether an earlier model was in use until now."""
