"""Whole traces and their decisions as Delta Lake tables. Only `archive.delta` imports `deltalake`, on first use."""
