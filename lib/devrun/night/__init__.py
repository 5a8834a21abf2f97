"""What a set of runs amounts to: its cases, its problems and its colour. Nothing here starts a process."""
