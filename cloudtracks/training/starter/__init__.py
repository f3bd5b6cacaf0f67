"""The tracer's network, and its training on simulated tracks."""
