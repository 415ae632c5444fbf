import pytest
from pydantic import BaseModel, ValidationError, model_validator

from streamproc.common.validation_errors import format_validation_error, list_field_errors


class Order(BaseModel):
    name: str
    quantities: list[int] = []

    @model_validator(mode="after")
    def check_quantities(self):
        if not self.quantities:
            raise ValueError("needs a quantity")
        return self


def get_validation_error(document):
    with pytest.raises(ValidationError) as caught:
        Order.model_validate(document)
    return caught.value


def test_format_validation_error_names_each_path_and_omits_the_input():
    error = get_validation_error({"quantities": [1, ["secret"]]})

    assert format_validation_error(error) == "name: is required; quantities[1]: should be a valid integer"


@pytest.mark.parametrize(("root_name", "expected"), [("", "needs a quantity"), ("order", "order: needs a quantity")])
def test_format_validation_error_uses_root_name_for_a_model_error(root_name, expected):
    assert format_validation_error(get_validation_error({"name": "a"}), root_name) == expected


def test_list_field_errors_overrides_messages_by_error_type():
    (error,) = list_field_errors(get_validation_error({"name": 1}), {"string_type": "should be quoted"})

    assert (error.path, error.message) == ("name", "should be quoted")
