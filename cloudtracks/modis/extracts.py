"""Make an extract of a granule from byte ranges, and check one against the whole file."""

from collections.abc import Callable, Iterable
from functools import cache, partial
from pathlib import Path

import numpy as np

from cloudtracks.errors import CloudtracksError
from cloudtracks.modis.formats.hdf4 import Hdf4File
from cloudtracks.modis.formats.hdf4_library import has_library
from cloudtracks.modis.formats.hdf4_ranges import RemoteElements
from cloudtracks.modis.formats.source import Extract, PackedSource, PlaneKey, Source, write_extract
from cloudtracks.modis.formats.windows import Span, Windows
from cloudtracks.modis.l1b import ARRAYS, ATTRIBUTES, L1B, TIE_ARRAYS, open_source

type _Each = Callable[[Iterable[Callable[[], object]]], None]


def extract_hdf4(windows: Windows, target: Path, bands: Iterable[str]) -> None:
    elements = RemoteElements(windows)
    _extract(Hdf4File(elements), target, bands)
    elements.confirm()


def extract_netcdf(
    sparse: Path, target: Path, bands: Iterable[str], held: list[Span]
) -> tuple[list[Span], list[Span]]:
    """One try. Gives the spans to fetch before the next and, once there are none, the spans to confirm."""
    import h5py

    from cloudtracks.modis.formats.netcdf import HeldFile, RemoteNetcdf

    with HeldFile(sparse, held) as raw:
        try:
            with h5py.File(raw) as file:
                _extract(RemoteNetcdf(file, raw), target, bands, raw.each)
        except Exception as error:  # h5py reports a failed read in many ways.
            if not raw.missed:
                raise ValueError(error) from None
        return raw.missed, raw.unchecked


def _no_warning(steps: Iterable[Callable[[], object]]) -> None:
    """HDF4 fetches as it goes."""


def _extract(source: PackedSource, target: Path, bands: Iterable[str], ahead: _Each = _no_warning) -> None:
    """`ahead` is told the steps that are coming. A dark granule's bands are left out."""
    ahead(
        [*(partial(source.describe, n) for n in ARRAYS), *(partial(source.attribute, n) for n in ATTRIBUTES)]
    )
    granule = L1B(target, source)
    plane = source.plane if ahead is _no_warning else cache(source.plane)
    keys: list[PlaneKey] = [(name, None) for name in TIE_ARRAYS]
    ahead(partial(plane, *key) for key in keys)
    if not granule.is_dark:
        keys += [key for band in bands for key in granule.planes_of(band)]
        ahead(partial(plane, *key) for key in keys[len(TIE_ARRAYS) :])
    planes = ((key, plane(*key)) for key in keys)
    arrays = {name: array for name in ARRAYS if (array := source.describe(name))}
    write_extract(target, {name: source.attribute(name) for name in ATTRIBUTES}, arrays, planes)


def holds_bands(extract: Path) -> bool:
    with extract.open("rb") as file:
        return any(band is not None for _, band in Extract(file).planes)


def matches_whole(extract: Path, whole: Path) -> bool:
    """Whether the extract holds just what the format's own library reads from the whole file.

    Without the HDF4 library, our reader of whole files takes its place. Damage raises a GranuleError.
    """
    library_only = has_library() or whole.suffix == ".nc"
    with extract.open("rb") as file, open_source(whole, library_only) as library:
        parts = Extract(file)
        if _agree(parts, library, parts.planes):
            return True
        with open_source(whole) as ours:
            if not _agree(ours, library, parts.planes):
                raise CloudtracksError(
                    f"cloudtracks and the HDF library read {whole.name} differently, so the scan stops. "
                    "Please report this, with the file's name."
                )
    return False


def _agree(one: Source, other: Source, planes: Iterable[PlaneKey]) -> bool:
    # As text, because NaN differs from itself.
    told = [
        repr([*map(source.attribute, ATTRIBUTES), *map(source.describe, ARRAYS)]) for source in (one, other)
    ]
    return told[0] == told[1] and all(
        np.array_equal(one.read(*key), other.read(*key), equal_nan=True) for key in planes
    )
