"""The policy: all that determines a verdict."""
