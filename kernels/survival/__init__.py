"""Right-censored times: concordance, residuals and Cox models. No module here imports numba."""
