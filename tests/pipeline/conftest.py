from tests.support.judge_harness import harness
from tests.support.judged_pipeline import judged_pipeline
from tests.support.pipeline import pipeline
from tests.support.stores import clock, sqlite_store

__all__ = ["clock", "harness", "judged_pipeline", "pipeline", "sqlite_store"]
