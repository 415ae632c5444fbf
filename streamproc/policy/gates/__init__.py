"""The deterministic gates."""
