"""Adapt a tracer to a catalogue's own scenes, by planting tracks in them."""
