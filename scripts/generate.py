"""`make generate`. A test fails while any of these files is out of date."""

import json
from pathlib import Path

import yaml

from scripts.chart import CHART, build_declarations, build_values_schema
from scripts.dashboards import build_dashboards
from scripts.references import render_metrics_page, render_settings_page

ROOT = Path(__file__).parents[1]
_MAX_INLINE_LENGTH = 160


def build_generated_files():
    files = {
        CHART / "files" / "dashboards" / f"{dashboard['uid']}.json": _format_json_file(dashboard)
        for dashboard in build_dashboards()
    }
    declared = yaml.safe_dump(build_declarations(), default_flow_style=None, sort_keys=False, width=120)
    return files | {
        CHART / "values.schema.json": _format_json_file(build_values_schema()),
        CHART / "files" / "declared.yaml": f"# Written by `make generate`.\n{declared}",
        ROOT / "docs/reference/settings.md": render_settings_page(),
        ROOT / "docs/reference/metrics.md": render_metrics_page(),
    }


def _format_json_file(document):
    return _format_json_value(document, indent="") + "\n"


def _format_json_value(value, indent):
    """A line for each panel or property, so that a change reads well in a diff."""
    flat, inner = json.dumps(value), indent + "  "
    if len(flat) <= _MAX_INLINE_LENGTH or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + json.dumps(element) for element in value) + f"\n{indent}]"
    members = (f"{inner}{json.dumps(key)}: {_format_json_value(member, inner)}" for key, member in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


if __name__ == "__main__":
    for path, text in build_generated_files().items():
        path.write_text(text)
