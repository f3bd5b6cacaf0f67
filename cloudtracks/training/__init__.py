"""Training of detectors. Needs the train extra."""
