"""The CloudTracks paper's protocol, and its tables and figures for our models."""
