"""Deal a catalogue's scenes to a reviewer."""

import getpass
import heapq
import logging
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property, lru_cache, partial
from itertools import islice
from pathlib import Path
from typing import Any

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.reviews.sample import Stratum, read_strata
from cloudtracks.analysis.reviews.tally import record_of, tally_of
from cloudtracks.analysis.selection import Catalogue
from cloudtracks.analysis.tracks import open_store, read_composite_of
from cloudtracks.catalogue.contents import refuse_release
from cloudtracks.catalogue.reviews import Review, read_reviews
from cloudtracks.catalogue.verdicts import read_pieces
from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.names import GranuleName
from cloudtracks.review.scene import SceneReview
from cloudtracks.storage.files import explained
from cloudtracks.storage.locks import locked

# A scene that nobody has touched for this long goes to the next reviewer.
CLAIM = timedelta(minutes=10)

_LONGEST_NAME = 100
_log = logging.getLogger(__name__)


class Reviewer:
    """Someone who reviews a catalogue's scenes. The page works through this, and so can a program.

    Args:
        catalogue: A catalogue's folder or s3:// address, or a `Selection`.
        name: The name that the verdicts bear. The default is your login name.
        composites: The composite store, if it has been moved.
        **options: Those of `Selection`, such as `regions`, `start` and `end`, to deal only those granules.

    Example:
        ```python
        from cloudtracks.review import Reviewer

        reviewer = Reviewer("catalogue", "my-script")
        scene = reviewer.deal()
        for number, line in enumerate(scene.lines):
            scene.judge(number, "accepted")
        scene.draw([(300, 40), (380, 70), (450, 120)])
        scene.finish()
        ```
    """

    def __init__(
        self,
        catalogue: Catalogue,
        name: str | None = None,
        composites: str | Path | None = None,
        **options: Any,
    ) -> None:
        self.name = " ".join((getpass.getuser() if name is None else name).split())
        if not (0 < len(self.name) <= _LONGEST_NAME and self.name.isprintable()):
            raise CloudtracksError(f"A reviewer's name needs from 1 to {_LONGEST_NAME} printable characters.")
        self.basis = Basis.of(catalogue, **options)
        refuse_release(self.basis.folder)
        self.folder, self._store = self.basis.folder, open_store(self.basis, composites)
        self.load = lru_cache(maxsize=3)(partial(read_composite_of, self._store))
        self._unseen: set[str] = set()

    def deal(self) -> SceneReview | None:
        """The next scene of the random sample, or None if none is left.

        A scene cannot be passed over: it is dealt again until it is finished.
        """
        with explained(self.folder), locked(self.folder / ".deal.lock"):
            while granule_id := next(self._waiting(), None):
                try:
                    self.load(granule_id)
                except CloudtracksError as error:
                    self._unseen.add(granule_id)
                    _log.warning("%s No more scenes of its kind and year are dealt without it.", error)
                    continue
                scene = self.open(granule_id)
                scene.claim()
                return scene
        return None

    def open(self, name: str) -> SceneReview:
        """The scene of a track's or a granule's id. A scene that was not dealt counts in no estimate."""
        name = name.strip().upper()
        granule = GranuleName.parse(name)
        with explained(self.folder):
            pieces = read_pieces(record_of(self.folder, name), granule.granule_id) if granule else None
            if not granule or pieces is None or name not in (granule.granule_id, *pieces):
                raise CloudtracksError(
                    f"{self.folder} has no track or scanned granule {name}. "
                    "A track's id is like MYD021KM.A2016178.2130.001."
                )
            return SceneReview(self.folder, self.name, self.load(granule.granule_id), pieces)

    def upcoming(self, count: int) -> list[str]:
        """The ids that `deal` is likely to give next."""
        return list(islice(self._waiting(), count))

    @cached_property
    def _strata(self) -> list[Stratum]:
        return read_strata(self.basis)

    def _waiting(self) -> Iterator[str]:
        reviews = read_reviews(self.folder)

        def turns(stratum: Stratum) -> Iterator[tuple[float, float, str]]:
            for *order, granule_id in stratum.turns():
                if granule_id in self._unseen:
                    return
                own = reviews.get(granule_id, [])
                if tally_of(self.folder, own) is None and not any(map(self._is_anothers, own)):
                    yield order[0], order[1], granule_id

        return (granule_id for *_, granule_id in heapq.merge(*map(turns, self._strata)))

    def _is_anothers(self, review: Review) -> bool:
        is_fresh = abs(datetime.now(UTC) - review.saved) < CLAIM
        return review.reviewer != self.name and review.dealt and not review.finished and is_fresh
