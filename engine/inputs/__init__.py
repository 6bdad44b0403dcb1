"""Turns the arguments of a command into checked studies, signatures and devices."""
