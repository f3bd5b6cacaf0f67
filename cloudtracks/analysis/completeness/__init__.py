"""What the detector misses, measured with planted tracks, and the changes that are corrected for it."""
