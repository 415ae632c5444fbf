import jsonschema
import orjson
import pytest

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.core.contracts.schemas import MODELS, render_schema
from streamproc.core.validation.record_reader import RecordReader
from streamproc.kafka.topics import load_topic_definitions


@pytest.mark.parametrize(("file_name", "model"), MODELS.items())
def test_schema_file_matches_its_model(file_name, model):
    assert (SCHEMAS_DIRECTORY / file_name).read_text() == render_schema(model), (
        "run: python -m streamproc.core.contracts.schemas"
    )


@pytest.mark.parametrize(("file_name", "model"), MODELS.items())
def test_schema_example_is_valid(file_name, model):
    example = (SCHEMAS_DIRECTORY / "examples" / file_name).read_bytes()

    jsonschema.validate(orjson.loads(example), orjson.loads((SCHEMAS_DIRECTORY / file_name).read_bytes()))
    assert model.model_validate_json(example).model_dump(exclude_unset=True) == RecordReader(file_name).read_record(
        example
    )


def test_topic_definitions_reference_every_schema_file():
    schema_files = {topic.schema_file for topic in load_topic_definitions().values() if topic.schema_file}

    assert schema_files >= MODELS.keys()
    assert [name for name in schema_files if not (SCHEMAS_DIRECTORY / name).exists()] == []
