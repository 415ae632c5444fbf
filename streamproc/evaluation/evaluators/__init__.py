"""The evaluators that score a trace."""
