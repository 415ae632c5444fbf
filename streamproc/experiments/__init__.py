"""Runs an application over a suite of cases, judges the runs, and compares two versions."""
