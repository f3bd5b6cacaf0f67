"""Training of the tracer network."""
