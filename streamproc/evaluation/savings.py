"""The cheaper judge options whose savings a dry run shows."""

from collections.abc import Iterator
from typing import Literal, TypeAlias

from streamproc.policy.models import LOCAL, JudgeOptions

SavingName: TypeAlias = Literal["flex_tier", "early_stopping", "one_sample"]

_EARLY_STOPPING_SAMPLE_COUNT = 2


def iterate_cheaper_options(options: JudgeOptions) -> Iterator[tuple[SavingName, JudgeOptions]]:
    """Omit an option that is already set. Early stopping is at its best, with every trace stopping."""
    models = [model for model in options.models if model != LOCAL]
    if not models:
        return
    if any(options.resolve_for_model(model).service_tier != "flex" for model in models):
        flex = {"service_tier": "flex"}
        model_options = {model: overrides.model_copy(update=flex) for model, overrides in options.model_options.items()}
        yield "flex_tier", options.model_copy(update={**flex, "model_options": model_options})
    if options.samples > _EARLY_STOPPING_SAMPLE_COUNT and not options.early_stopping:
        yield "early_stopping", options.model_copy(update={"samples": _EARLY_STOPPING_SAMPLE_COUNT})
    if options.samples > 1:
        yield "one_sample", options.model_copy(update={"samples": 1})
