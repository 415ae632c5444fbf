"""A small stored history with known statistics, for the console, the query routes and the analyst."""

from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.stores import save_decisions
from tests.support.traces import make_decision

MARKUP = '<img src=x onerror="document.title=1"></script><b>{{ 7*7 }}</b> =1+1 \'"&amp; \x1b[2J\u202e'
SPECIAL_CHARACTER_ID = "../a/b?c=<i>#'\""


def make_sample_decisions():
    """`v1` passes 54 of 60 and `v2` 18 of 60. `v2` has two traces in review, one unjudged and one that is too slow."""
    statuses = {"v1": ["PASS"] * 54 + ["FAIL"] * 6, "v2": ["PASS"] * 18 + ["FAIL"] * 40 + ["REVIEW"] * 2}
    for version, version_statuses in statuses.items():
        for number, status in enumerate(version_statuses):
            fields = {"trace_id": f"{version}-{number}", "prompt_version": version, "model_version": "m"}
            fields["timestamp"] = f"2026-08-04T{number // 10:02}:{number:02}:00Z"
            group = "flaky" if version == "v1" and number in (53, 54) else ""
            yield make_decision(status, 0.3 if status == "FAIL" else 0.9, run_group_id=group, **fields)
    common_fields = {"prompt_version": "v2", "model_version": "m", "run_group_id": ""}
    yield make_decision("UNJUDGED", trace_id="unsampled", **common_fields)
    yield make_decision(trace_id="slow", total_latency_ms=12_000, **common_fields)


def make_markup_decisions():
    """Every user-controlled string contains markup."""
    names = {"prompt_version": MARKUP, "model_version": MARKUP, "run_group_id": MARKUP, "final_response": MARKUP}
    for trace_id, status in ((SPECIAL_CHARACTER_ID, "REVIEW"), (MARKUP, "PASS"), ("third", "FAIL")):
        decision = make_decision(status, trace_id=trace_id, **names)
        decision["excerpt"] |= {"question": MARKUP, "context": [MARKUP]}
        decision["judge_result"]["iterations"][0]["reasoning"] = MARKUP
        decision["judge_result"]["claims"] = [{"claim": MARKUP, "verdict": "supported", "quote": MARKUP}]
        decision["judge_result"]["panel"] = [{"model": MARKUP, "status": "PASS", "reasons": [MARKUP]}]
        decision["gate_results"] = [gate | {"evidence": MARKUP} for gate in decision["gate_results"]]
        yield decision


def populate_store(url, decisions):
    """Sets the store up and fills it. Returns the environment that names it."""
    with open_store(StoreSettings(url=url)) as store:
        store.setup()
        save_decisions(store, list(decisions))
    return {"STREAMPROC_STORE": url}
