"""Write a release: pack the tables and grids, describe them, and put the folder in place once it is whole."""

import json
import tempfile
import threading
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pyarrow as pa

from cloudtracks.analysis.basis import Basis
from cloudtracks.analysis.files import as_text
from cloudtracks.analysis.frequency import pattern_frequency
from cloudtracks.analysis.mapped import has_patterns, mapped_ground
from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.wording import frequency_sheet
from cloudtracks.catalogue import layout
from cloudtracks.catalogue.checksums import write_checksums
from cloudtracks.catalogue.contents import FILE, Release, refuse_release
from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import GRIDS, Month, check_outside
from cloudtracks.catalogue.status import read_status
from cloudtracks.errors import CloudtracksError
from cloudtracks.progress import progress_bar
from cloudtracks.release.credit import checked_credit
from cloudtracks.release.documents import Facts, cautions, write_documents
from cloudtracks.release.grids import Grids
from cloudtracks.release.model import copy_model
from cloudtracks.release.packing import files_of, published_schema, write_gathered, write_table
from cloudtracks.release.privacy import public_description
from cloudtracks.release.source import observed_months, unchanging
from cloudtracks.release.tables import SUMMARIES, TABLES, Summary, Table, ship_tables
from cloudtracks.storage import files

# Writes one file, and yields after each partition.
type _Job = Generator[None]


@dataclass(frozen=True, repr=False)
class Published:
    """What `publish` wrote. It prints as the command does.

    Attributes:
        folder: The release.
        sizes: Each file's size in bytes, by its path within the folder.
        n_tracks: How many tracks it holds.
        cautions: What its users are told before anything else, such as that its data is simulated.
        warnings: What it lacks, such as granules that failed.
    """

    folder: Path
    sizes: dict[str, int]
    n_tracks: int
    cautions: list[str]
    warnings: list[str]

    def __repr__(self) -> str:
        size = f"{len(self.sizes):,} files, {sum(self.sizes.values()) / 1e6:,.1f} MB"
        return "\n".join(
            [f"Published {self.n_tracks:,} tracks to {self.folder}: {size}.", *self.cautions, *self.warnings]
        )


def publish(
    catalogue: str | Path,
    out: str | Path,
    title: str,
    authors: str | Sequence[str],
    license: str,
    ship_identities: bool = False,
) -> Published:
    """Write a catalogue as a data release of tens of files, which the analyses read as they do a catalogue.

    Args:
        catalogue: A catalogue's folder or s3:// address. No scan may be at work on it.
        out: A new or empty folder on this machine. It gets the whole release, or nothing.
        title: The data set's title.
        authors: One name, or several in order.
        license: An SPDX identifier, such as `"CC-BY-4.0"`.
        ship_identities: Include ships' numbers, courses, lengths and speeds, which are otherwise null.

    Returns:
        The files that were written, with their sizes in bytes, and the cautions that they carry.

    Raises:
        CloudtracksError: The folder is in use, or the catalogue is empty, damaged or being written.

    Example:
        ```python
        from cloudtracks import publish, rates

        publish("catalogue", "release", "Pacific ship tracks", ["Your Name"], "CC-BY-4.0")
        yearly = rates("release")
        ```
    """
    release = checked_credit(title, authors, license)
    source, target = files.locate(catalogue), files.locate(out)
    with files.explained(source):
        Description.read(source)
        refuse_release(source, "cannot be published again")
    with _new_folder(target) as folder, unchanging(source, layout.TABLES):
        tables = [*TABLES, *ship_tables(source, ship_identities)]
        facts = _write_data(Selection(source), tables, folder, release)
        write_documents(folder, facts)
        write_checksums(folder)
        sizes = {name: (folder / name).stat().st_size for name in sorted(files.files_under(folder))}
    about, warnings = facts.status.description, facts.warnings
    if about.model.files and not facts.manifest:
        warnings = [*warnings, "The model's weights are not included, because the catalogue kept no copy."]
    return Published(target, sizes, facts.status.n_tracks or 0, cautions(about, facts.manifest), warnings)


def _write_data(source: Selection, tables: Sequence[Table], folder: Path, release: Release) -> Facts:
    months = observed_months(source)
    manifest = copy_model(source.folder, source.description, folder)
    about = public_description(source.description).model_copy(update={"keeps_model": bool(manifest)})
    labels = {
        "title": release.title,
        "creator_name": "; ".join(release.authors),
        "license": release.license,
        "source": f"Ship tracks in MODIS images, from the model {about.model.id}",
        "history": f"Published with cloudtracks {version('cloudtracks')}",
        "comment": " ".join([*cautions(about, manifest), "README.md describes this release."]),
        "simulated": str(about.holds_simulated_data),
        "model_id": about.model.id,
        "trained_on": about.model.trained_on,
    }
    if about.patterns:
        labels["pattern_model_id"] = about.patterns.id
    jobs: list[_Job] = []
    carried, grids = [], Grids.of(months, source.thresholds)
    holders: dict[str, str] = {}
    gathered: dict[str, str] = {}
    years: dict[int, list[Month]] = {}
    for month in months:
        years.setdefault(month.first.year, []).append(month)
    for year, own in years.items():
        jobs.append(grids.write(own, folder / (name := f"grids/grids-{year}.nc"), labels))
        holders |= {f"{GRIDS}/{month.path.stem}": name for month in own}
    for table in tables:
        if table.gather:
            if name := write_gathered(table, source.folder, folder, labels):
                carried.append((table, table.schema))
                gathered[name] = name
        elif planned := files_of(source.folder, table):
            schema = published_schema(table, next(iter(planned.values()))[-1])
            carried.append((table, schema))
            for name, paths in planned.items():
                jobs.append(write_table(table, schema, paths, folder / name, labels))
                holders |= {f"{table.name}/{path.name}": name for path in paths}
    _run(jobs, len(holders))
    release = release.model_copy(update={"holders": holders | gathered})
    description = about.model_dump(mode="json") | {"release": release.model_dump()}
    files.write_bytes(folder / FILE, f"{json.dumps(description, indent=2)}\n".encode())

    whole = Basis(source)
    summaries = [summary for summary in SUMMARIES if summary.applies(whole)]
    for summary in summaries:
        _write_summary(summary, whole, folder)
    # Read back from the release, as the catalogue's warnings name its folder.
    published, frequencies = Basis(Selection(folder)), None
    if has_patterns(published):
        published = mapped_ground(published)
        frequencies = frequency_sheet(pattern_frequency(published, ()), published)
    status, warnings = read_status(folder), published.warnings
    return Facts(release, status, manifest, grids, min(years), carried, summaries, warnings, frequencies)


def _write_summary(summary: Summary, whole: Basis, folder: Path) -> None:
    frame = as_text(summary.compute(whole).drop(columns="geometry", errors="ignore"))
    files.write_bytes(folder / summary.file, frame.to_csv(index=False, lineterminator="\n").encode())


def _run(jobs: Sequence[_Job], partitions: int) -> None:
    """Several files at a time. After an error or Ctrl-C, the others stop within a partition."""
    stop = threading.Event()
    with progress_bar("Publishing", partitions) as advance:

        def run(job: _Job) -> None:
            with closing(job):
                while not stop.is_set() and next(job, True) is None:
                    advance(1)

        with ThreadPoolExecutor(min(pa.cpu_count(), 4)) as pool:
            try:
                for future in as_completed([pool.submit(run, job) for job in jobs]):
                    future.result()
            finally:
                stop.set()


@contextmanager
def _new_folder(target: Path) -> Iterator[Path]:
    """Yield a hidden folder, whose content becomes that of `target` if the block ends without an error."""
    if files.is_remote(target):
        raise CloudtracksError(
            f"{target} is a bucket, which cannot be filled at once. Give a folder to copy."
        )

    def check(but: Path | None = None) -> None:
        if target.exists() and not target.is_dir():
            raise CloudtracksError(f"{target} is a file. Give --out a new or empty folder.")
        if target.exists() and (held := sorted(path.name for path in target.iterdir() if path != but)):
            raise CloudtracksError(f"{target} already holds {held[0]}. Give --out a new or empty folder.")

    with files.explained(target):
        target = target.resolve()
        check_outside(target)
        check()
        target.parent.mkdir(parents=True, exist_ok=True)
        # A folder that is there may be a mount point or someone's working directory, so it has to stay.
        beside = target if target.exists() else target.parent
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=beside) as scratch:
            (folder := Path(scratch) / "release").mkdir()
            yield folder
            check(Path(scratch))
            if target.exists():
                # Nothing reads it without its description.
                for path in sorted(folder.iterdir(), key=lambda path: path.name == FILE):
                    path.rename(target / path.name)
            else:
                folder.rename(target)
