"""What devrun stores, as typed records, and the readers of rows and of stored formats."""
