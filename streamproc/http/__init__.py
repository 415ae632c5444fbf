"""Outbound HTTP clients: for model servers, DynamoDB, destinations and the ingest API."""
