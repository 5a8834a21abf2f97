"""Rows in, findings out. Nothing here writes a file."""
