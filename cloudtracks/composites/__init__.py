"""Scenes and the Zarr store that holds them."""
