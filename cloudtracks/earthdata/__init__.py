"""Search NASA's catalogue (CMR) and download granules."""
