"""Simulated scenes, granules and a loopback stand-in for NASA's archive."""
