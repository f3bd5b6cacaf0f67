"""Prove an install on one real granule, whose composite is known."""
