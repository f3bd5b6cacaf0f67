"""Plan and run a scan."""
