"""Writes to stored decisions: reviews and erasure."""
