"""Recognises the tools through which a model returns structured output."""

import re

_CONVENTIONAL_NAME = re.compile(
    r"final_(?:result|answer|output|response)\w*|json(?:_tool_call)?|set_model_response|structured_?output"
)
_CLASS_NAME = re.compile(r"[A-Z][a-z][A-Za-z0-9]*")


def has_output_tool_name(name: str) -> bool:
    return bool(_CONVENTIONAL_NAME.fullmatch(name))


def may_be_output_tool(name: str) -> bool:
    """Libraries name an output tool by convention, or after the class that it instantiates."""
    return has_output_tool_name(name) or bool(_CLASS_NAME.fullmatch(name))
