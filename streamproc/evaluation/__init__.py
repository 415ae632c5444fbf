"""From a valid trace to its decision: gates, evaluators and the verdict."""
