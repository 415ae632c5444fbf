"""Re-drives dead letters, or evaluates a time range of traces again."""
