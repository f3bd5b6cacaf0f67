"""Turn a scene and its lines into rows of the catalogue. Nothing here writes a file."""
