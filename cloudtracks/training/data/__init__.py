"""Labelled images: fetching, reading, cutting and splitting them."""
