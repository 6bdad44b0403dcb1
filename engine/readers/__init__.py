"""Turns files into tables, and tables into a study."""
