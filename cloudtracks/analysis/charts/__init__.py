"""Each figure, described once."""
