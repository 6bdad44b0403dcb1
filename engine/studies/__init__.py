"""Cohorts with their labels, patients and covariates."""
