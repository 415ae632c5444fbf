"""The records on the topics, and their JSON Schemas."""
