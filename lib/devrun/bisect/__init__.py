"""Finding the commit that brought a failure, a slowdown or a loss of accuracy."""
