import re
import subprocess
import sys
from typing import Literal, get_args, get_origin, get_type_hints, is_typeddict

import pytest
from pydantic import BaseModel

from streamproc.core.contracts import records
from streamproc.core.contracts.schemas import MODELS
from streamproc.core.scores import get_score_stddevs, get_scores


def iterate_models(annotation):
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
        children = [field.annotation for field in annotation.model_fields.values()]
    else:
        children = get_args(annotation)
    for child in children:
        yield from iterate_models(child)


def format_type(annotation):
    """A model and its TypedDict get the same string."""
    if get_origin(annotation) is Literal:
        return repr(get_args(annotation))
    if arguments := get_args(annotation):
        container = get_origin(annotation).__name__ if get_origin(annotation) in (list, dict) else "union"
        return f"{container}[{', '.join(map(format_type, arguments))}]"
    return annotation.__name__.removesuffix("Dict") if is_typeddict(annotation) else annotation.__name__


ALL_MODELS = {model.__name__: model for root in MODELS.values() for model in iterate_models(root)}


@pytest.mark.parametrize("name", ALL_MODELS)
def test_typed_dict_has_the_keys_and_types_of_its_model(name):
    model, typed_dict = ALL_MODELS[name], getattr(records, f"{name}Dict")
    model_hints = get_type_hints(model)
    expected_types = {key: format_type(model_hints[key]) for key in model.model_fields}
    expected_required = {key for key, field in model.model_fields.items() if field.is_required()}
    if name == "Trace":  # parse_trace always sets the id
        expected_types["trace_id"] = "str"
        expected_required.add("trace_id")

    assert {key: format_type(hint) for key, hint in get_type_hints(typed_dict).items()} == expected_types
    assert typed_dict.__required_keys__ == expected_required


def test_mypy_rejects_each_record_type_as_every_other(tmp_path):
    names = [f"{model.__name__}Dict" for model in MODELS.values()]
    pairs = [(actual, expected) for actual in names for expected in names]
    functions = [
        f"def convert_{index}(record: {actual}) -> {expected}: return record"
        for index, (actual, expected) in enumerate(pairs)
    ]
    program = "\n".join([f"from records import {', '.join(names)}", *functions])
    (tmp_path / "program.py").write_text(program)
    (tmp_path / "records.py").symlink_to(records.__file__)

    command = [sys.executable, "-m", "mypy", "program.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False).stdout

    rejected = re.findall(r'Incompatible return value type \(got "(\w+)", expected "(\w+)"\)', output)
    assert rejected == [(actual, expected) for actual, expected in pairs if actual != expected], output


def test_get_scores_omits_null_and_invalid_values():
    result = {"mean_tone": 0.5, "mean_a.b": 1, "mean_c": None, "mean_d": "1", "mean_e": 2, "mean_f": True}
    decision = {"judge_result": result | {"stddev_tone": 0.1, "confidence": 0.9}}

    assert get_scores(decision) == {"tone": 0.5, "a.b": 1}
    assert get_score_stddevs(decision) == {"tone": 0.1}


@pytest.mark.parametrize("decision", [{}, {"judge_result": None}])
def test_get_scores_is_empty_without_a_judge_result(decision):
    assert get_scores(decision) == {}
