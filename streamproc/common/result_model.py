"""Base class of query results and their nested models."""

from pydantic import BaseModel, ConfigDict


class Result(BaseModel):
    model_config = ConfigDict(defer_build=True, use_attribute_docstrings=True)
