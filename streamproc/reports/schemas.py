"""JSON Schemas of the reports. `streamproc report schema generate -o schemas` rewrites the checked-in copies."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaMode, JsonSchemaValue
from pydantic_core import core_schema

from streamproc.reports.claims.report import ClaimsReport
from streamproc.reports.rubric.report import RubricReport
from streamproc.reports.rubric.rubric_set import EvaluationType, RubricSet
from streamproc.reports.rubric.scales import ScaleType
from streamproc.reports.rubric.scores import DecisionStatus, EvaluationMethod, Score, Severity
from streamproc.reports.summary.agents import AgentResult
from streamproc.reports.summary.report import SummaryReport
from streamproc.reports.wire import WireModel

# A report's schema requires the keys that are always serialized. An input's schema requires none.
_MODELS: dict[str, tuple[type[WireModel], JsonSchemaMode]] = {
    "rubric.schema.json": (RubricReport, "serialization"),
    "claims.schema.json": (ClaimsReport, "serialization"),
    "summary.schema.json": (SummaryReport, "serialization"),
    "rubricset.schema.json": (RubricSet, "validation"),
    "agent-result.schema.json": (AgentResult, "validation"),
}
_ENUMS = {
    "DecisionStatus": DecisionStatus,
    "EvaluationMethod": EvaluationMethod,
    "EvaluationType": EvaluationType,
    "ScaleType": ScaleType,
    "ScoreValue": Score,
    "Severity": Severity,
}


class _WireSchema(GenerateJsonSchema):
    """An optional key is omitted, never null, and Python's defaults are not what an absent key means."""

    def nullable_schema(self, schema: core_schema.NullableSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def int_schema(self, schema: core_schema.IntSchema) -> JsonSchemaValue:
        return {"type": "integer"}  # most JSON tools cannot represent the 64-bit bounds

    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def report_schemas() -> dict[str, dict[str, Any]]:
    """Each schema, and `enums.json`, by file name."""
    header = {"$schema": _WireSchema.schema_dialect}
    schemas = {
        file_name: header | model.model_json_schema(mode=mode, schema_generator=_WireSchema)
        for file_name, (model, mode) in _MODELS.items()
    }
    enums = {name: [choice.value for choice in choices] for name, choices in _ENUMS.items()}
    return {**schemas, "enums.json": {"enums": enums}}
