"""Announces drift, a paused judge and a spent budget to `STREAMPROC_ALERT_WEBHOOK`."""
