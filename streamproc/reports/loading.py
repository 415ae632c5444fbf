"""Loads a report and detects its type."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from streamproc import reports  # lazy: only the models of the type found are imported
from streamproc.common.errors import prefix_errors
from streamproc.common.json_parser import parse_json
from streamproc.reports.errors import ReportError

if TYPE_CHECKING:
    from streamproc.reports.claims.report import ClaimsReport
    from streamproc.reports.rubric.report import RubricReport
    from streamproc.reports.summary.report import SummaryReport

Report: TypeAlias = "RubricReport | SummaryReport | ClaimsReport"


def load_report(path: str | os.PathLike[str]) -> Report:
    with prefix_errors(path):
        return parse_report(Path(path).read_bytes())


def parse_report(text: str | bytes) -> Report:
    return build_report(parse_json(text, ReportError))


def build_report(document: Any) -> Report:
    """The first top-level key present of `categories`, `teams` and `claims` gives the type."""
    if not isinstance(document, dict):
        raise ReportError("the document: should be an object")
    if is_rubric_set(document):
        raise ReportError("this is a rubric set, not a report")
    if "categories" in document:
        return reports.RubricReport.from_dict(document)
    if "teams" in document:
        return reports.SummaryReport.from_dict(document)
    if "claims" in document:
        return reports.ClaimsReport.from_dict(document)
    raise ReportError("unknown report type: there is no top-level categories, teams or claims key")


def is_rubric_set(document: Any) -> bool:
    """A rubric set also has `categories`, but they define a scale or criteria and have no score."""
    categories = document.get("categories") if isinstance(document, dict) else None
    first_category = categories[0] if isinstance(categories, list) and categories else None
    return (
        isinstance(first_category, dict)
        and "score" not in first_category
        and ("scale" in first_category or "criteria" in first_category)
    )
