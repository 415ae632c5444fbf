"""Hourly totals by metadata value, so that a slice joins only the rows that were written since."""
