"""Finds the start and the end of each application's drift."""

from collections.abc import Iterator

from streamproc.alerts.webhook import AlertChange, AlertStates
from streamproc.insights.drift_detection import ALERT_DROP, ApplicationDrift, Drift, VersionDrift
from streamproc.store import AlertState

DRIFT = "drift"
_RECOVERED_DROP = ALERT_DROP / 2
"""Lower than the threshold at which drift begins, so that a drop near it does not alert again and again."""


def find_drift_changes(drift: Drift, states: AlertStates) -> Iterator[AlertChange]:
    measured: dict[str, list[ApplicationDrift | VersionDrift]] = {}
    for measurement in drift.measurements:
        measured.setdefault(measurement.application, []).append(measurement)
    for application, measurements in measured.items():
        state = states.get((DRIFT, application), AlertState(DRIFT, application))
        if not state.is_active:
            if drifting := next((measurement for measurement in measurements if measurement.is_drifting), None):
                yield state.toggle_activity(), f"Drift: {_describe_drop(drifting)}"
        elif measurements[0].drop is not None and all((item.drop or 0) <= _RECOVERED_DROP for item in measurements):
            message = f"Resolved: the pass rate of {_format_application(application)} is no longer below its baseline."
            yield state.toggle_activity(), message
    for state in states.values():
        if state.name == DRIFT and state.is_active and state.subject not in measured:
            message = (
                f"Drift is no longer measured: {_format_application(state.subject)} has had no trace for 24 hours."
            )
            yield state.toggle_activity(), message


def _describe_drop(measurement: ApplicationDrift | VersionDrift) -> str:
    subject = _format_application(measurement.application)
    if isinstance(measurement, VersionDrift):
        subject = f"prompt {measurement.prompt_version!r} on {measurement.model_version!r} in {subject}"
    return f"the pass rate of {subject} is {measurement.describe_drop()}."


def _format_application(application: str) -> str:
    return f"application {application!r}" if application else "the unnamed application"
