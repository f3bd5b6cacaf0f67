"""Detectors, model bundles and line files."""
