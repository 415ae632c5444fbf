"""Plumbing that depends on nothing else in the package."""
