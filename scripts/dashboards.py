"""The Grafana dashboards: a row of stat panels over a grid of charts."""

import re
from typing import NamedTuple

DATASOURCE = {"type": "prometheus", "uid": "${datasource}"}
SCOPE = 'job="streamproc",namespace=~"$namespace"'
VERSION = "application, prompt_version, model_version, policy_id"
GRID_WIDTH, STAT_HEIGHT, CHART_HEIGHT = 24, 4, 8


class Panel(NamedTuple):
    title: str
    unit: str
    query: str
    """PromQL. Every metric is narrowed to SCOPE, and the labels after `by` make the legend."""


def build_rate_query(metric, by=""):
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))" if by else f"sum(rate({metric}[$__rate_interval]))"


def build_p95_query(histogram, by="le"):
    return f"histogram_quantile(0.95, {build_rate_query(f'{histogram}_bucket', by)})"


def build_health_dashboard():
    stat_panels = [
        Panel("Traces a second", "short", build_rate_query('streamproc_records_total{role="gate"}')),
        Panel("Records waiting", "short", "sum(streamproc_lag_records)"),
        Panel("Longest wait", "s", "max(streamproc_oldest_waiting_seconds)"),
        Panel("Processes up", "short", "sum(up)"),
    ]
    since_checkpoint = "max by (role) (time() - streamproc_last_checkpoint_timestamp_seconds)"
    charts = [
        Panel("Records read", "cps", build_rate_query("streamproc_records_total", "role")),
        Panel("Lag", "short", "sum by (role) (streamproc_lag_records)"),
        Panel("Age of the oldest waiting record", "s", "max by (role) (streamproc_oldest_waiting_seconds)"),
        Panel("Time since the last checkpoint", "s", since_checkpoint),
        Panel("Dead letters", "cps", build_rate_query("streamproc_dead_letters_total", "role, reason")),
        Panel("Restarts after a Kafka fault", "cps", build_rate_query("streamproc_role_restarts_total", "role")),
        Panel("Store writes", "wps", build_rate_query("streamproc_store_writes_total", "topic")),
        Panel("Store batch time, 95th percentile", "s", build_p95_query("streamproc_store_write_seconds")),
        Panel("Failed store writes", "cps", build_rate_query("streamproc_store_failures_total")),
        Panel("Archive writes", "wps", build_rate_query("streamproc_archive_writes_total", "table")),
        Panel("Archive commit time, 95th percentile", "s", build_p95_query("streamproc_archive_write_seconds")),
        Panel("Archive failures", "cps", build_rate_query("streamproc_archive_failures_total", "operation")),
        Panel("API requests", "reqps", build_rate_query("streamproc_http_requests_total", "route, code")),
        Panel("Cores in use", "short", build_rate_query("process_cpu_seconds_total", "instance")),
        Panel("Memory", "bytes", "max by (instance) (process_resident_memory_bytes)"),
    ]
    return _build_dashboard("health", "pipeline health", stat_panels, charts)


def build_quality_dashboard():
    needs_review = 'sum(increase(streamproc_decisions_total{status="REVIEW"}[$__range]))'
    stat_panels = [
        Panel("Lowest pass rate, last 24 h", "percentunit", "min(streamproc_pass_rate)"),
        Panel("Largest drop against earlier days", "percentunit", "max(streamproc_pass_rate_drop)"),
        Panel(
            "Applications with no drift baseline", "short", "sum(1 - max by (application) (streamproc_drift_baseline))"
        ),
        Panel("Sent to review", "short", needs_review),
    ]
    charts = [
        Panel("Pass rate, last 24 h", "percentunit", f"max by ({VERSION}) (streamproc_pass_rate)"),
        Panel("Gate pass rate, last 24 h", "percentunit", f"max by ({VERSION}) (streamproc_gate_pass_rate)"),
        Panel("Drop by version, at least", "percentunit", f"max by ({VERSION}) (streamproc_pass_rate_drop)"),
        Panel(
            "Drop by application, at least",
            "percentunit",
            "max by (application) (streamproc_application_pass_rate_drop)",
        ),
        Panel("Decisions", "cps", build_rate_query("streamproc_decisions_total", "status")),
        Panel("Gate failures", "cps", build_rate_query("streamproc_gate_failures_total", "gate")),
        Panel("Traces by policy", "cps", build_rate_query("streamproc_policy_traces_total", "policy_id")),
    ]
    return _build_dashboard("quality", "quality by version", stat_panels, charts)


def build_spend_dashboard():
    cost, judged = (
        build_rate_query("streamproc_judge_cost_usd_total"),
        build_rate_query('streamproc_judge_jobs_ended_total{outcome="judged"}'),
    )
    spent = "max(streamproc_judge_spent_today_usd)"
    stat_panels = [
        Panel("Spent today (UTC)", "currencyUSD", spent),
        Panel("Share of the daily budget", "percentunit", f"{spent} / min(streamproc_judge_daily_budget_usd > 0)"),
        Panel("Cost of 1,000 judged traces", "currencyUSD", f"1000 * {cost} / {judged}"),
        Panel("Jobs waiting", "short", 'sum(streamproc_lag_records{role="judge"})'),
    ]
    charts = [
        Panel(
            "Dollars an hour", "currencyUSD", f"3600 * {build_rate_query('streamproc_judge_cost_usd_total', 'model')}"
        ),
        Panel("Tokens a minute", "short", f"60 * {build_rate_query('streamproc_judge_tokens_total', 'model, kind')}"),
        Panel("Calls a minute", "short", f"60 * {build_rate_query('streamproc_judge_calls_total', 'model, outcome')}"),
        Panel("Call time, 95th percentile", "s", build_p95_query("streamproc_judge_call_seconds", "le, model")),
        Panel("Sample rate", "percentunit", "max by (instance) (streamproc_sample_rate > 0)"),
        Panel("How jobs ended", "cps", build_rate_query("streamproc_judge_jobs_ended_total", "outcome")),
    ]
    return _build_dashboard("spend", "judge spend", stat_panels, charts)


def build_dashboards():
    return [build_health_dashboard(), build_quality_dashboard(), build_spend_dashboard()]


def _build_dashboard(name, title, stat_panels, charts):
    stat_width, chart_width = GRID_WIDTH // len(stat_panels), GRID_WIDTH // 2
    panels = [
        _build_panel(stat_panel, "stat", x=index * stat_width, y=0, w=stat_width, h=STAT_HEIGHT)
        for index, stat_panel in enumerate(stat_panels)
    ]
    for index, chart in enumerate(charts):
        row, column = divmod(index, 2)
        position = {"x": column * chart_width, "y": STAT_HEIGHT + row * CHART_HEIGHT}
        panels.append(_build_panel(chart, "timeseries", **position, w=chart_width, h=CHART_HEIGHT))
    namespace = {
        "name": "namespace",
        "type": "query",
        "datasource": DATASOURCE,
        "query": 'label_values(up{job="streamproc"}, namespace)',
        "refresh": 2,
        "includeAll": True,
        "allValue": ".*",  # which also matches series with no namespace, as under Compose
        "current": {"text": "All", "value": "$__all"},
    }
    return {
        "uid": f"streamproc-{name}",
        "title": f"streamproc: {title}",
        "tags": ["streamproc"],
        "schemaVersion": 39,
        "graphTooltip": 1,
        "refresh": "30s",
        "time": {"from": "now-1h", "to": "now"},
        "links": [{"type": "dashboards", "tags": ["streamproc"], "includeVars": True, "keepTime": True}],
        "templating": {"list": [{"name": "datasource", "type": "datasource", "query": "prometheus"}, namespace]},
        "panels": [{"id": number, **panel} for number, panel in enumerate(panels, 1)],
    }


def _build_panel(panel, kind, **position):
    grouping = None if panel.query.startswith("sum(") else re.search(r"by \((?:le(?:, |\b))?(.*?)\)", panel.query)
    labels = grouping[1].split(", ") if grouping and grouping[1] else []
    legend = " ".join(f"{{{{{label}}}}}" for label in labels) or panel.title
    color = {"mode": "fixed", "fixedColor": "text"} if kind == "stat" else {"mode": "palette-classic"}
    return {
        "type": kind,
        "title": panel.title,
        "datasource": DATASOURCE,
        "gridPos": position,
        "fieldConfig": {"defaults": {"unit": panel.unit, "min": 0, "color": color}, "overrides": []},
        "targets": [{"refId": "A", "expr": _add_scope(panel.query), "legendFormat": legend}],
    }


def _add_scope(query):
    def add_label_matchers(match):
        return f"{match[1]}{{{','.join(filter(None, [SCOPE, match[2]]))}}}"

    return re.sub(r"\b(up\b|(?:streamproc|process)_\w+)(?:\{(.*?)\})?", add_label_matchers, query)
