"""Estimators over stored totals."""
