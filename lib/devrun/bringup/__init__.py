"""The ladder: the cheap and safe runs of a probe come first, and the first bad one ends the climb."""
