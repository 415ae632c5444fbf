"""The standard reason codes, listed in `reason_codes.tsv`."""

import csv
from collections.abc import Mapping
from functools import cache
from pathlib import Path

from pydantic import Field

from streamproc.reports.wire import CamelModel, Sparse


class ReasonCode(CamelModel):
    code: str
    category: str
    description: str
    default_severity: str
    repair_prompt: str
    requires_human: bool
    spec_types: Sparse[list[str]] = []
    old_name: str = Field(default="", exclude=True)


@cache
def reason_codes() -> Mapping[str, ReasonCode]:
    """Every standard code, by its current name."""
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8", newline="") as table:
        return {row["code"]: _parse_row(row) for row in csv.DictReader(table, dialect="excel-tab")}


def find_reason_code(code: str) -> ReasonCode | None:
    """Looks a code up by its current or its old name."""
    return reason_codes().get(code) or _index_by_old_name().get(code)


@cache
def _index_by_old_name() -> dict[str, ReasonCode]:
    return {entry.old_name: entry for entry in reason_codes().values() if entry.old_name}


def _parse_row(row: dict[str, str]) -> ReasonCode:
    prefix, hyphen, _ = row["code"].partition("-")
    category = prefix if hyphen else "other"
    return ReasonCode.model_validate(row | {"category": category, "spec_types": row["spec_types"].split()})
