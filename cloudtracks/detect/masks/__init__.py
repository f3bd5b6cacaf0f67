"""Detectors that give masks, and the tracing of masks into lines."""
