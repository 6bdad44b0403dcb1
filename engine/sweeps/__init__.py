"""Grids of tasks: how they are named, run, stored and summed up."""
