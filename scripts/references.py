"""The reference pages for settings and metrics."""

import importlib
import inspect
import pkgutil
from typing import get_type_hints

from prometheus_client.metrics import MetricWrapperBase

import streamproc.metrics
from streamproc.settings import Settings

_SETTINGS_HEAD = """# Settings

<!-- Written by `make generate` from streamproc/settings/. -->

Settings are environment variables. An empty one counts as unset, and a bad one stops start-up with its name.
boto3 reads AWS credentials and endpoints (`AWS_ENDPOINT_URL_DYNAMODB`, `AWS_ENDPOINT_URL_BEDROCK_RUNTIME`) itself.
"""
_METRICS_HEAD = """# Metrics

<!-- Written by `make generate` from streamproc/metrics/. -->

Workers and the API serve these at `/metrics` on `STREAMPROC_METRICS`, beside Prometheus's `process_*` metrics.
[Monitoring](../operations/monitoring.md) covers scraping, dashboards and alerts.
"""


def list_setting_sections():
    return list(get_type_hints(Settings).values())


def get_metrics_by_module():
    names = [module.name for module in pkgutil.iter_modules(streamproc.metrics.__path__, "streamproc.metrics.")]
    modules = map(importlib.import_module, names)
    module_metrics = {module: [value for value in vars(module).values() if _is_metric(value)] for module in modules}
    return {module: metrics for module, metrics in module_metrics.items() if metrics}


def get_exposed_name(metric):
    (family,) = metric.describe()
    return f"{family.name}_total" if family.type == "counter" else family.name


def render_settings_page():
    tables = [
        _render_table(
            section, ("Variable", "Default", "Meaning"), map(_format_setting_row, section.model_fields.values())
        )
        for section in list_setting_sections()
    ]
    return "\n".join([_SETTINGS_HEAD, *tables])


def render_metrics_page():
    tables = [
        _render_table(module, ("Metric", "Type", "Labels", "Meaning"), map(_format_metric_row, metrics))
        for module, metrics in get_metrics_by_module().items()
    ]
    return "\n".join([_METRICS_HEAD, *tables])


def _is_metric(value):
    return isinstance(value, MetricWrapperBase)


def _format_setting_row(field):
    default = "" if field.default in (None, "", ()) else f"`{field.default}`"
    return f"`{field.alias}`", default, field.description


def _format_metric_row(metric):
    (family,) = metric.describe()
    labels = ", ".join(f"`{label}`" for label in metric._labelnames)
    return f"`{get_exposed_name(metric)}`", family.type, labels, family.documentation


def _render_table(source, columns, rows):
    """Headed by the first sentence of the docstring of the module that holds `source`."""
    heading = inspect.getmodule(source).__doc__.split(". ")[0].strip().removesuffix(".")
    cells = [[" ".join(cell.replace("|", "\\|").split()) for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *cells)]
    return "\n".join([f"## {heading}", "", *lines, ""])
