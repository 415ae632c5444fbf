"""Rate limits, the daily budget and the adaptive sample rate."""
