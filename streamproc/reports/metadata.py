"""Metadata of the evaluated document."""

from pydantic import Field

from streamproc.reports.timestamps import UNSET_TIME, Time, get_utc_now
from streamproc.reports.wire import CamelModel, Sparse

GENERATOR = "streamproc"


class DocumentMetadata(CamelModel):
    when_absent = {"generatedAt": UNSET_TIME, "generatedBy": ""}

    document: str = ""
    document_id: Sparse[str] = ""
    document_title: Sparse[str] = ""
    document_version: Sparse[str] = ""
    generated_at: Time = Field(default_factory=get_utc_now)
    generated_by: Sparse[str] = GENERATOR
