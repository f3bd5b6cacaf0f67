"""Turn a catalogue into a data release: `run` holds the steps, and `tables` says what is carried."""
