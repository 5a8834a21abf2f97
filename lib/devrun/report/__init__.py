"""Runs and findings as people and other programs read them. Nothing here judges: it renders what was decided."""
