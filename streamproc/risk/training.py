"""Trains, checks and publishes a model for each application and rubric, and retires those that do not help."""

from collections import Counter
from collections.abc import Iterator, Sequence

from streamproc.insights.scope import Scope, read_totals
from streamproc.risk.example import Example
from streamproc.risk.features import FEATURE_VERSION
from streamproc.risk.inputs import TextSource
from streamproc.risk.model import RiskModel
from streamproc.risk.results import TrainingResult
from streamproc.risk.verdicts import read_examples
from streamproc.store import Store

MIN_VERDICTS = 200
MIN_VERDICTS_PER_OUTCOME = 20
MIN_CLUSTERS = 30
MIN_GAIN = 1.05
MAX_APPLICATIONS = 100
"""Every gate worker holds every model, at about 0.3 MB each."""


def train_models(store: Store, application: str | None = None, *, dry_run: bool = False) -> Iterator[TrainingResult]:
    """Yield a result for each rubric with recent verdicts, and for each other published model, which is retired."""
    scope, verdict_counts = Scope(application=application), Counter[str]()
    for bucket in read_totals(store, scope):
        verdict_counts[bucket.application] += int(bucket.totals.get("judged", 0))
    entries = {
        (entry.application, entry.rubric_hash): entry
        for entry in store.risk_models.list_entries()
        if application in (None, entry.application)
    }
    for name, _ in (+verdict_counts).most_common(MAX_APPLICATIONS):
        source, examples_by_rubric = read_examples(store, name)
        for rubric_hash, examples in examples_by_rubric.items():
            result = TrainingResult(
                application=name, rubric_hash=rubric_hash, verdict_count=len(examples), source=source
            )
            model, entry = _train_model(examples, source, result), entries.pop((name, rubric_hash), None)
            result.is_retired = bool(entry and not model)
            if model and not dry_run:
                store.risk_models.publish_model(name, rubric_hash, FEATURE_VERSION, model.model_dump_json().encode())
            elif entry and not dry_run:
                store.risk_models.retire_model(entry)
            yield result
    for entry in entries.values():
        if not dry_run:
            store.risk_models.retire_model(entry)
        rejection = "there is no recent verdict under this rubric"
        yield TrainingResult(
            application=entry.application, rubric_hash=entry.rubric_hash, rejection=rejection, is_retired=True
        )


def _train_model(examples: Sequence[Example], source: TextSource, result: TrainingResult) -> RiskModel | None:
    """Record the checks in `result`. Return None, and record why, if the model must not be used."""
    result.rejection = _find_shortage(examples)
    if result.rejection:
        return None
    from streamproc.risk import fitting, validation  # scikit-learn is slow to import

    result.other_groups = validation.check_other_groups(examples, source)
    result.later_traces = validation.check_later_traces(examples, source)
    if result.other_groups.gain < MIN_GAIN or not result.other_groups.is_significant:
        result.rejection = "it does not beat uniform sampling on other run groups and sessions"
    elif result.later_traces and result.later_traces.gain < MIN_GAIN:
        result.rejection = "it does not beat uniform sampling on later traces"
    return None if result.rejection else fitting.fit_model(examples, source)


def _find_shortage(examples: Sequence[Example]) -> str | None:
    failure_count = sum(example.is_failure for example in examples)
    requirements = (
        ("verdicts", len(examples), MIN_VERDICTS),
        ("PASS verdicts", len(examples) - failure_count, MIN_VERDICTS_PER_OUTCOME),
        ("FAIL or REVIEW verdicts", failure_count, MIN_VERDICTS_PER_OUTCOME),
        ("run groups, sessions or single traces", len({example.cluster for example in examples}), MIN_CLUSTERS),
    )
    return next(
        (f"training needs {minimum} {name}, got {count}" for name, count, minimum in requirements if count < minimum),
        None,
    )
