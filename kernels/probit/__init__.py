"""Bayesian probit regression on two components: the leave-one-out sweep, and the final model's draws."""
