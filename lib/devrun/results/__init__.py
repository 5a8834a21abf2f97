"""What devrun stores: run folders and history."""
