"""Check a catalogue's scenes: on a page, or from a program through `Reviewer`."""

from cloudtracks.review.reviewer import Reviewer
from cloudtracks.review.scene import SceneReview

__all__ = ["Reviewer", "SceneReview"]
