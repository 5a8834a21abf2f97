"""Argument parsing: a module for each command, and no logic."""
