"""Generates `schemas/policy.json`, for editors: `python -m streamproc.policy.schema`."""

import json

from streamproc.common.resource_paths import SCHEMAS_DIRECTORY
from streamproc.policy.models import PolicyFile

PATH = SCHEMAS_DIRECTORY / "policy.json"


def render_policy_schema() -> str:
    header = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(header | PolicyFile.model_json_schema(), indent=2) + "\n"


if __name__ == "__main__":
    PATH.write_text(render_policy_schema())
