from tests.support.judge_harness import rig

__all__ = ["rig"]
