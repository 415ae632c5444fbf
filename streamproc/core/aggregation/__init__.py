"""Run groups and rollups as sums over current decisions."""
