from tests.support.judge_harness import harness

__all__ = ["harness"]
