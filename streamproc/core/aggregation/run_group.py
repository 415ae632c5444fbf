"""Updates the record of one run group. A `sign` of 1 adds a run, and -1 subtracts it."""

from math import sqrt
from operator import itemgetter

from streamproc.core.contracts.records import CriterionSpreadDict, RunGroupDict, VersionRunsDict
from streamproc.core.contribution import Contribution
from streamproc.core.limits import MAX_VERSIONS_PER_GROUP

UNSTABLE_STDDEV = 0.15
_DECIMAL_DIGITS = 6  # removes accumulated floating-point error, so that a deviation of exactly 0.15 is stable


def create_group(run_group_id: str, policy_id: str) -> RunGroupDict:
    return {
        "run_group_id": run_group_id,
        "policy_id": policy_id,
        "count": 0,
        "status_counts": {},
        "unstable": False,
        "versions": [],
        "sequence": 0,
        "updated_at": "",
    }


def add_run_to_group(group: RunGroupDict, run: Contribution, sign: int) -> VersionRunsDict | None:
    """Return the entry for the run's application and versions, or None if a subtracted run is no longer in one."""
    if sign < 0 and run.status not in group["status_counts"]:
        return None  # the group has expired since the run was added
    _update_counts(group, run.status, sign)
    versions: list[VersionRunsDict] = group["versions"]
    for version in versions:
        if (
            version["prompt_version"] == run.prompt_version
            and version["model_version"] == run.model_version
            and version.get("application", "") == run.application
        ):
            return version if sign > 0 or run.status in version["status_counts"] else None
    if sign < 0:
        return None
    if len(versions) == MAX_VERSIONS_PER_GROUP:  # earlier versions must not keep a new one out
        versions.remove(min(versions, key=itemgetter("last_hour", "count")))
    version = {
        "prompt_version": run.prompt_version,
        "model_version": run.model_version,
        "count": 0,
        "status_counts": {},
        "gate_passed": 0,
        "judged_weight": 0,
        "passed_weight": 0,
        "criteria": {},
        "last_hour": "",
        "hour_count": 0,
        "hour_weight": 0,
    }
    if run.application:
        version["application"] = run.application
    versions.append(version)
    return version


def add_run_to_version(version: VersionRunsDict, run: Contribution, sign: int) -> None:
    _update_counts(version, run.status, sign)
    version["gate_passed"] += sign * run.gates_passed
    weight = sign * run.weight
    if run.hour > version["last_hour"]:
        version["last_hour"], version["hour_count"], version["hour_weight"] = run.hour, sign, weight
    elif run.hour == version["last_hour"]:
        version["hour_count"] += sign
        version["hour_weight"] += weight
    if weight:
        version["judged_weight"] += weight
        version["passed_weight"] += weight * (run.status == "PASS")
        for criterion, score in (run.scores or {}).items():
            _add_score(version["criteria"], criterion, score, sign)
        if run.judge_status:
            version["prereview_pass_delta"] = version.get("prereview_pass_delta", 0) + sign * run.prereview_pass_delta
    elif run.sample_rate == 1 and run.gates_passed:
        version["missing_verdicts"] = version.get("missing_verdicts", 0) + sign


def is_unstable(version: VersionRunsDict) -> bool:
    if "PASS" in version["status_counts"] and "FAIL" in version["status_counts"]:
        return True
    criteria = version["criteria"]
    return bool(criteria) and any(statistics["stddev"] > UNSTABLE_STDDEV for statistics in criteria.values())


def _update_counts(record: RunGroupDict | VersionRunsDict, status: str, sign: int) -> None:
    record["count"] += sign
    counts = record["status_counts"]
    count = counts[status] = counts.get(status, 0) + sign
    if count <= 0:
        del counts[status]


def _add_score(criteria: dict[str, CriterionSpreadDict], criterion: str, score: float, sign: int) -> None:
    previous = criteria.pop(criterion, None)
    count, total, sum_of_squares = (
        (previous["count"], previous["sum"], previous["sum_of_squares"]) if previous else (0, 0, 0)
    )
    count += sign
    if count > 0:
        total, sum_of_squares = total + sign * score, sum_of_squares + sign * score * score
        criteria[criterion] = {
            "count": count,
            "mean": round(total / count, _DECIMAL_DIGITS),
            "stddev": round(sqrt(max(0, sum_of_squares / count - (total / count) ** 2)), _DECIMAL_DIGITS),
            "sum": total,
            "sum_of_squares": sum_of_squares,
        }
