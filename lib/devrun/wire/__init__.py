"""What the supervisor and the probe share. Standard library only, since the two may be different Pythons."""
