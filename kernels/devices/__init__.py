"""Devices that run the kernels."""
