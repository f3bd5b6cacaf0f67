"""The real pipeline on simulated granules."""
