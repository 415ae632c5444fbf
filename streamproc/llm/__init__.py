"""Calls to language models: providers, retries and pricing."""
