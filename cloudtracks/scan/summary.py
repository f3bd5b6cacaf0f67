"""What a scan did."""

from collections import Counter
from dataclasses import dataclass, field

from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.schemas import STATUSES, UNFINISHED
from cloudtracks.earthdata.fetch import Transfers

_PROBLEMS_KEPT = 10


@dataclass(repr=False)
class ScanSummary:
    """What one run of a scan did. It prints as the command's closing lines.

    Attributes:
        granules: How many granules this run gave each status: `ok`, `night`, `skipped`, `missing`, `failed`.
        already_done: How many the catalogue held already.
        elsewhere: How many were left out because they have no ocean in the regions.
        n_tracks: How many tracks the `ok` granules hold.
        transfers: What was downloaded, and how.
        batches: How many months of a search, or parts of a source, were worked through.
        months_left: How many were not started, because `hours` ran out.
        seconds: How long the run took.
        problems: The first ten reasons for missing and failed granules.
        passed_over: Each file of the source that is no granule, and why.
        updated: How many granules of an older method were measured again. They are not among `granules`.
        model_id: The model that the run used.
        mapped: How many finished granules were only given their patterns. They are not among `granules`.
        unmapped: If the scan named `patterns`, how many granules still lack patterns, and the cure.

    Example:
        ```python
        summary = scan(settings)
        if summary.unfinished:
            print(summary.problems)
        ```
    """

    granules: Counter[str] = field(default_factory=Counter)
    already_done: int = 0
    elsewhere: int = 0
    n_tracks: int = 0
    transfers: Transfers = field(default_factory=Transfers)
    batches: int = 0
    months_left: int = 0
    seconds: float = 0.0
    problems: list[str] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    updated: int = 0
    model_id: str = ""
    mapped: int = 0
    unmapped: str | None = None

    @property
    def unfinished(self) -> int:
        """How many ledger rows a rerun would try again."""
        return sum(self.granules[status] for status in UNFINISHED)

    @property
    def downloaded_bytes(self) -> int:
        return self.transfers.bytes

    def count(self, granule: Row, update: bool = False, unmapped: bool = False) -> None:
        """`update` and `unmapped` are those of the granule's job."""
        if (update or unmapped) and granule["status"] not in UNFINISHED:
            self.updated += update
            self.mapped += unmapped
            return
        self.granules[granule["status"]] += 1
        self.n_tracks += granule.get("n_tracks") or 0
        if granule["status"] in UNFINISHED:
            self._note([granule["reason"]])

    def add(self, other: "ScanSummary") -> None:
        self.granules += other.granules
        self.already_done += other.already_done
        self.n_tracks += other.n_tracks
        self.elsewhere += other.elsewhere
        self.transfers.add(other.transfers)
        self.batches += other.batches
        self.updated += other.updated
        self.mapped += other.mapped
        self.passed_over += other.passed_over
        self.seconds += other.seconds
        self._note(other.problems)

    def _note(self, problems: list[str]) -> None:
        self.problems = list(dict.fromkeys(self.problems + problems))[:_PROBLEMS_KEPT]

    def __repr__(self) -> str:
        counts = [f"{self.granules[status]:,} {status}" for status in STATUSES if self.granules[status]]
        counts += [f"{self.already_done:,} already done"] if self.already_done else []
        counts += [f"{self.elsewhere:,} with no ocean in the regions"] if self.elsewhere else []
        nothing = "No granules match these days, regions and platforms."
        facts = [f"Granules: {', '.join(counts)}."] if counts else []
        if not counts and not self.updated and not self.mapped:
            facts.append(nothing if self.batches else "No month is due.")
        if self.granules["ok"]:
            facts.append(f"New tracks: {self.n_tracks:,}.")
        if self.updated:
            facts.append(f"Brought up to date: {self.updated:,}.")
        if self.mapped:
            facts.append(f"Finished granules given patterns: {self.mapped:,}.")
        if self.downloaded_bytes:
            facts.append(str(self.transfers))
        text = [" ".join([*facts, f"Took {self.seconds:,.1f} s."])]
        if self.passed_over:
            text.append(f"Files passed over: {len(self.passed_over):,}.")
            text += [f"  {reason}" for reason in self.passed_over[:_PROBLEMS_KEPT]]
        if self.unfinished:
            text += [f"  {problem}" for problem in self.problems]
            text.append(f"{self.unfinished:,} left unfinished. Run the same scan again to retry them.")
        if self.unmapped:
            text.append(self.unmapped)
        if self.months_left:
            text.append(f"Time is up, with {self.months_left:,} months to go. Carry on with --catch-up.")
        return "\n".join(text)
