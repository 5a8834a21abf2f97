"""The hang protocol: its steps, and when to call a hang."""
