"""Traces whose invented words predict a failure, their verdicts, and a store that has a model of them."""

import random
from string import ascii_lowercase

import orjson

from streamproc.core.contracts.records import format_time
from streamproc.core.redaction import Redactor
from streamproc.evaluation.judge_input import build_judge_input
from streamproc.evaluation.result_builder import MAX_TEXT_BYTES, build_excerpt
from streamproc.risk.features import BUCKET_COUNT, FEATURE_VERSION
from streamproc.risk.model import RiskModel
from streamproc.settings import load_settings
from tests.support.traces import make_decision, make_trace

RUBRIC_HASH = load_settings({}).policy.load_policies().default.rubric_hash
_START_S = 1_785_900_000
_WORDS = [f"{first}o{second}uk" for first in ascii_lowercase for second in ascii_lowercase]


def make_risk_trace(number, is_invented, **fields):
    """One trace a minute. An invented response has words that are not in its context."""
    words = random.Random(number).sample(_WORDS, 30)
    chunk = {"chunk_id": "c", "content": " ".join(words[:20]) + ".", "score": 0.9}
    defaults = {
        "trace_id": f"trace-{number}",
        "application": "shop",
        "run_group_id": f"group-{number // 2}",
        "timestamp": format_time(_START_S + 60 * number),
        "retrieval_snapshots": [{"vector_store_id": "s", "query": words[0], "chunks": [chunk]}],
        "final_response": " ".join(words[18:28] if is_invented else words[5:15]) + ".",
    }
    return make_trace(**defaults | fields)


def make_verdict(trace, is_failure, sample_rate=1.0, rubric_hash=RUBRIC_HASH):
    decision = make_decision("FAIL" if is_failure else "PASS", sample_rate=sample_rate, **trace)
    decision["judge_result"]["judge"]["rubric_hash"] = rubric_hash
    decision["excerpt"] = build_excerpt(build_judge_input(trace, Redactor().redact_text), MAX_TEXT_BYTES)
    return decision


def make_verdicts(numbers, is_predictable=True, **options):
    """A third of the traces are invented. Those fail 90% of the time and the others 5%, or else all fail 30%."""
    verdicts, generator = [], random.Random(numbers[0])
    for number in numbers:
        is_invented = generator.random() < 1 / 3
        failure_rate = (0.9 if is_invented else 0.05) if is_predictable else 0.3
        verdicts.append(
            make_verdict(make_risk_trace(number, is_invented), generator.random() < failure_rate, **options)
        )
    return verdicts


def publish_constant_model(store, intercept=0.0, application="shop", rubric_hash=RUBRIC_HASH):
    model = RiskModel(source="store", intercept=intercept, measure_weights=[], bucket_weights=[0] * BUCKET_COUNT)
    store.risk_models.publish_model(application, rubric_hash, FEATURE_VERSION, orjson.dumps(model.model_dump()))
