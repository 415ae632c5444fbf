from tests.support.pipeline import pipeline

__all__ = ["pipeline"]
