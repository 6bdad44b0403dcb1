"""Clinical statistics: covariates, the cohort table, and regressions on traits."""
