"""Where a command runs: on a card, on the simulator, on a mock chip or on the emulation."""
