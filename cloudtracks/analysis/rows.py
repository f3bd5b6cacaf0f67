"""The two names that clouds.py takes from here."""

from cloudtracks.analysis.tracks import tracks_of
from cloudtracks.catalogue.reader import read_file

__all__ = ["read_file", "tracks_of"]
