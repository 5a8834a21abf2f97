"""devrun hunt. `space`, `shrink`, `rule`, `study` and `search` are pure: running a case is a function that they get."""
