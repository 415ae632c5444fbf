"""Converts OTLP export requests to traces: `requests`, `spans`, `adapters`, `step_reader`, `assembly`, `mapping`."""
