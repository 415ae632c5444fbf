"""All sections together, read from the environment."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple, get_type_hints

from pydantic import ValidationError

from streamproc.common.validation_errors import FieldError, format_field_errors, list_field_errors
from streamproc.settings.budget import BudgetSettings
from streamproc.settings.destinations import DestinationSettings
from streamproc.settings.ingest import IngestSettings
from streamproc.settings.judge import JudgeSettings
from streamproc.settings.kafka import KafkaSettings
from streamproc.settings.kafka_security import KafkaSecurity
from streamproc.settings.policy import PolicySettings
from streamproc.settings.section import InvalidSettingError, Section
from streamproc.settings.store import StoreSettings
from streamproc.settings.worker import WorkerSettings


class Settings(NamedTuple):
    kafka: KafkaSettings
    kafka_security: KafkaSecurity
    store: StoreSettings
    policy: PolicySettings
    judge: JudgeSettings
    budget: BudgetSettings
    ingest: IngestSettings
    destinations: DestinationSettings
    worker: WorkerSettings


def load_settings(environment: Mapping[str, str] = os.environ) -> Settings:
    """An empty variable counts as unset. Raises `InvalidSettingError`, naming every bad variable."""
    sections: dict[str, Any] = {}
    errors: list[FieldError] = []
    for name, section in get_type_hints(Settings).items():
        try:
            sections[name] = _read_section(section, environment)
        except ValidationError as failure:
            errors += list_field_errors(failure)
    if errors:
        raise InvalidSettingError(format_field_errors(error._replace(location=error.location[:1]) for error in errors))
    return Settings(**sections)


def _read_section(section: type[Section], environment: Mapping[str, str]) -> Section:
    variables = [field.alias for field in section.model_fields.values() if field.alias]
    return section.model_validate({name: environment[name] for name in variables if environment.get(name)})
