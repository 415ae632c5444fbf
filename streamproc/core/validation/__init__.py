"""Parsing and schema validation of records."""
