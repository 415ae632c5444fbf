"""The location and retention period of the store and the archive."""

import re
from pathlib import Path

from pydantic import Field, SecretStr, field_validator

from streamproc.settings.section import Section


class StoreSettings(Section):
    url: str = Field(default="dynamodb://llm-eval-decisions", alias="STREAMPROC_STORE")
    """`dynamodb://TABLE`, `sqlite:///relative.db` or `sqlite:////absolute.db`."""
    retention_days: int = Field(default=90, alias="STREAMPROC_RETENTION_DAYS", ge=1, le=36_500)
    """How long a decision, run group or archived trace is kept after it is written. Totals never expire."""
    archive: str | None = Field(default=None, alias="STREAMPROC_ARCHIVE")
    """A directory, `s3://BUCKET/PREFIX` or `off`. By default `FILE.archive` with SQLite, and off with DynamoDB."""
    archive_flush_s: float = Field(default=10, alias="STREAMPROC_ARCHIVE_FLUSH_S", ge=0, le=300)
    """How long the archive role collects records for one commit. Shorter intervals cost more CPU and requests."""
    pseudonym_key: SecretStr | None = Field(default=None, alias="STREAMPROC_PSEUDONYM_KEY", min_length=16)
    """The key of pseudonyms and tombstones. By default `setup` generates one in the store. It cannot be changed."""

    @property
    def archive_url(self) -> str | None:
        """An absolute path or an S3 URL, or None if the archive is off."""
        location = self.archive
        if location is None and self.url.startswith("sqlite:"):
            location = self.url.removeprefix("sqlite:///") + ".archive"
        if location is None or location.lower() == "off":
            return None
        return location.rstrip("/") if location.startswith("s3://") else str(Path(location).expanduser().absolute())

    def get_pseudonym_key(self) -> str | None:
        return self.pseudonym_key.get_secret_value() if self.pseudonym_key else None

    @field_validator("archive")
    @classmethod
    def _check_archive(cls, location: str | None) -> str | None:
        has_scheme = location and re.match(r"\w+:/", location)
        if has_scheme and not re.fullmatch(r"s3://[a-z0-9][a-z0-9.-]{2,62}(/[\w.=-]+)*/?", has_scheme.string):
            raise ValueError("should be a directory, s3://BUCKET/PREFIX or off")
        return location

    @field_validator("url")
    @classmethod
    def _check_url(cls, url: str) -> str:
        # A table name has at most 255 characters, and the second table adds "-totals".
        if not re.fullmatch(r"dynamodb://[A-Za-z0-9_.-]{3,248}|sqlite:///.*[^/]", url):
            raise ValueError("should be dynamodb://TABLE, sqlite:///relative.db or sqlite:////absolute.db")
        return url
