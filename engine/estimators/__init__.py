"""The strategies as scikit-learn estimators."""
