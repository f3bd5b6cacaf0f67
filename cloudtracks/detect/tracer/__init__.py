"""The tracer, our own detector: a network maps tracks and their directions, and a linker follows them."""
