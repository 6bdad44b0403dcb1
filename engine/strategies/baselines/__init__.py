"""The simple methods that any other should beat. docs/strategies.md states them."""
