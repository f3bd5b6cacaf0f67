"""Make the catalogue that another threshold would have given, from the candidates in the records."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import copytree
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from pyarrow import compute

from cloudtracks.catalogue.description import Description
from cloudtracks.catalogue.layout import LOCK, RECORDS, check_outside
from cloudtracks.catalogue.model_copy import copy_folder, copy_report
from cloudtracks.catalogue.records import partitions, read_columns, read_records, record_files, write_records
from cloudtracks.catalogue.schemas import PROFILED, RECORD, UNFINISHED
from cloudtracks.catalogue.writer import CatalogueWriter
from cloudtracks.detect.bundle import Bundle
from cloudtracks.detect.parameters import PARAMETERS
from cloudtracks.errors import CloudtracksError
from cloudtracks.formats import FORMAT_VERSION
from cloudtracks.progress import progress_bar
from cloudtracks.scan.granule import min_score as threshold_of
from cloudtracks.scan.model import open_bundle, open_patterns
from cloudtracks.storage.files import explained, locate
from cloudtracks.storage.locks import locked


@contextmanager
def own_model(folder: Path, about: Description) -> Iterator[Bundle]:
    """The bundle that scanned a catalogue."""
    if not about.model.files:
        raise CloudtracksError(f"{folder} was made with no detector and no pictures.")
    if (starter := Bundle.open()).model_id == about.model.id:
        yield starter
    elif fault := copy_report(folder, about):
        raise CloudtracksError(fault)
    else:
        with open_bundle(copy_folder(folder, about.model.id)) as bundle:
            yield bundle


def change_threshold(catalogue: str | Path, min_score: float, out: str | Path) -> int:
    """Copy a catalogue with another least score for its tracks, without a new scan.

    A threshold is part of a model, so the copy has a model id of its own, and later scans into it use the new
    threshold. Tracks keep their ids. A rerun adds the granules that the copy lacks.

    Args:
        catalogue: A catalogue's folder or s3:// address. It is left as it is.
        min_score: The least score, under 1. It can go down to half of what the scan's model had.
        out: The new catalogue. It gets no composites, and can share the old one's store.

    Returns:
        How many granules were copied.

    Example:
        ```python
        from cloudtracks import change_threshold

        change_threshold("catalogue", 0.9, "catalogue-strict")
        ```
    """
    folder, out = locate(catalogue), locate(out)
    check_outside(out)
    with explained(folder), TemporaryDirectory() as scratch:
        with own_model(folder, about := Description.read(folder)) as bundle:
            held, parameters = threshold_of(bundle), bundle.manifest.parameters | {"min_score": min_score}
            try:
                PARAMETERS[bundle.manifest.kind](**parameters)
            except ValueError:
                raise CloudtracksError(
                    f"No track can score {min_score:g}: give a score from 0 to under 1."
                ) from None
            manifest = bundle.manifest.model_copy(update={"parameters": parameters})
            changed = Bundle.seal(
                copytree(bundle.folder, Path(scratch) / "model"), manifest, [*manifest.files]
            )
        if out.resolve() == folder.resolve():
            raise CloudtracksError(
                f"{out} is the catalogue itself, which stays as it is. Give another --out."
            )
        _check_reach(folder, names := partitions(folder), min_score, held)
        model = about.model.model_copy(update={"id": changed.model_id, "parameters": parameters})
        wanted = about.model_copy(update={"model": model, "format_version": FORMAT_VERSION})
        with open_patterns(folder, None, about.recipe) as patterns:
            writer, count = CatalogueWriter(out, wanted, [], changed, patterns), 0
        with progress_bar("Copying", len(names)) as advance:
            for partition in names:
                for path in record_files(folder, partition):
                    records = _at_threshold(read_columns(path, RECORD.names), min_score, held, model.id)
                    count += _add(out, out / RECORDS / partition / path.name, records)
                advance(1)
        writer.republish(names)
    return count


def _check_reach(folder: Path, names: list[str], min_score: float, held: float) -> None:
    for partition in names if min_score < held else ():
        records = read_records(folder, partition, ["granule_id", "status", "least_score"])
        for row in records.filter(compute.field("status") == "ok").to_pylist():
            if min_score < (least := held if row["least_score"] is None else row["least_score"]):
                raise CloudtracksError(
                    f"{folder} has no lines of {row['granule_id']} that score under {least:.6g}. Give that "
                    "or more. A scan by this version keeps lines down to half of its model's threshold."
                )


def _at_threshold(records: pa.Table, min_score: float, held: float, model_id: str) -> pa.Table:
    lists = [records[name].combine_chunks() for name in ("tracks", "candidates")]
    owner = np.concatenate([own.value_parent_indices().to_numpy() for own in lists])
    lines = pa.Table.from_struct_array(pa.concat_arrays([own.flatten() for own in lists]))
    lines = lines.set_column(PROFILED.names.index("model_id"), "model_id", pa.repeat(model_id, len(lines)))
    order = np.lexsort((compute.rank(lines["track_id"]).to_numpy(), owner))
    lines, owner = lines.take(order).cast(PROFILED), owner[order]
    kept, unscanned = lines["score"].to_numpy() >= min_score, records["n_tracks"].is_null().to_numpy()
    lengths = lines["length_km"].to_numpy()
    columns = {
        "n_tracks": pa.array(np.bincount(owner[kept], minlength=len(records)), mask=unscanned),
        "track_km": pa.array(np.bincount(owner, lengths * kept, len(records)), mask=unscanned),
        "model_id": pa.array([model_id] * len(records), mask=unscanned),
        "least_score": pa.array(records["least_score"].fill_null(held).to_numpy(), mask=unscanned),
    }
    for name, chosen in (("tracks", kept), ("candidates", ~kept)):
        offsets = np.searchsorted(owner[chosen], np.arange(len(records) + 1)).astype(np.int32)
        values = [column.combine_chunks() for column in lines.filter(chosen).columns]
        columns[name] = pa.ListArray.from_arrays(offsets, pa.StructArray.from_arrays(values, fields=PROFILED))
    return pa.table([columns.get(name, records[name]) for name in RECORD.names], RECORD.names).cast(RECORD)


def _add(out: Path, path: Path, records: pa.Table) -> int:
    """Granules that the new catalogue has finished stay, as it may have been scanned into since.

    Only one that has meanwhile been mapped for patterns is replaced.
    """
    with locked(out / LOCK):
        held = read_columns(path, RECORD.names)
        finished = held.filter(~compute.field("status").isin(UNFINISHED))["granule_id"]
        unmapped = held.filter(compute.field("mapped_km2").is_null())["source"].combine_chunks()
        gains_patterns = compute.field("mapped_km2").is_valid() & compute.field("source").isin(unmapped)
        fresh = records.filter(~compute.field("granule_id").isin(finished.combine_chunks()) | gains_patterns)
        if len(fresh):
            others = held.filter(~compute.field("granule_id").isin(fresh["granule_id"].combine_chunks()))
            write_records(path, pa.concat_tables([others, fresh]))
    return len(fresh)
