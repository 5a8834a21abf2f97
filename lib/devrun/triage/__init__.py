"""Watcher and console text in, findings out. Nothing here does more than read."""
