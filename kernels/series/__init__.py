"""Tests of many time series, and of many pairs of them, at once."""
