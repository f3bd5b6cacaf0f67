"""Read MOD021KM and MYD021KM granules, of collection 6.1 (HDF4) or 7 (netCDF-4)."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from cloudtracks.errors import GranuleError
from cloudtracks.modis.faults import without_misplaced
from cloudtracks.modis.formats import hdf4_elements
from cloudtracks.modis.formats.source import MAGIC, Array, Extract, Source
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.geometry import COLUMNS, ROWS_PER_SCAN, TIE_COLUMNS
from cloudtracks.modis.names import PRODUCTS, GranuleName

MAX_SOLAR_ZENITH = 80.0
MAX_COUNT = 32767
MAX_SCANS = 1000
REFLECTIVE, EMISSIVE = "EV_250_Aggr1km_RefSB", "EV_1KM_Emissive"
ANGLES = ("SensorZenith", "SensorAzimuth", "SolarZenith", "SolarAzimuth")

SIMULATED = "Simulated"
HDF5_MAGIC = b"\x89HDF"
GRANULE_MAGIC = (hdf4_elements.MAGIC, HDF5_MAGIC)

_PACKINGS = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"(\xb5/\xfd": "zstd",
    b"PK\x03\x04": "zip",
}
WANTED = "a 1 km Level 1B granule (MOD021KM or MYD021KM)"
_UNCERTAINTY = "_Uncert_Indexes"
_UNUSABLE = 15
_SCANS, _DAY_SCANS, _METADATA = "Number of Scans", "Number of Day mode scans", "CoreMetadata.0"

# All that is ever read from a granule.
TIE_ARRAYS = ("Longitude", "Latitude", *ANGLES)
ARRAYS = (REFLECTIVE, EMISSIVE, *TIE_ARRAYS, REFLECTIVE + _UNCERTAINTY, EMISSIVE + _UNCERTAINTY)
ATTRIBUTES = (_METADATA, "SHORTNAME", "LOCALGRANULEID", _SCANS, _DAY_SCANS, SIMULATED)


@dataclass(frozen=True, eq=False)
class Band:
    """Counts, and what they measure: reflectance (%) in bands 1 and 2, otherwise W/m2/um/sr."""

    counts: np.ndarray
    scale: float
    offset: float

    def table(self, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """What each possible count measures, after `convert`: float32, with NaN for bad counts."""
        table = np.full(65536, np.nan, np.float32)
        table[: MAX_COUNT + 1] = convert(
            (np.arange(MAX_COUNT + 1, dtype=np.float32) - self.offset) * self.scale
        )
        return table

    def values(self, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        return cv2.LUT(self.counts, self.table(convert))

    def with_dead_rows_filled(self) -> tuple["Band", np.ndarray]:
        """The band, interpolated across up to 3 bad rows together; and the numbers of those rows."""
        dead = (self.counts[:, ::64] > MAX_COUNT).all(axis=1)
        good, rows = np.flatnonzero(~dead), np.flatnonzero(dead)
        following = np.searchsorted(good, rows)
        inner = (following > 0) & (following < len(good))
        above, below = good[following[inner] - 1], good[following[inner]]
        above, below, rows = (index[below - above <= 4] for index in (above, below, rows[inner]))
        if not len(rows):
            return self, rows
        counts, share = self.counts.copy(), ((rows - above) / (below - above))[:, None]
        # The next scan sees other ground, and may have a fault whose step must stay sharp.
        share[above // ROWS_PER_SCAN < rows // ROWS_PER_SCAN] = 1
        share[below // ROWS_PER_SCAN > rows // ROWS_PER_SCAN] = 0
        worst = np.maximum(counts[above], counts[below])
        between = np.rint(counts[above] * (1 - share) + counts[below] * share)
        counts[rows] = np.where(worst > MAX_COUNT, worst, between)
        return Band(counts, self.scale, self.offset), rows


class L1B:
    """An open file. It cannot pass between processes or threads."""

    def __init__(self, path: Path, source: Source) -> None:
        self.path, self._source = path, source
        self._bands: dict[str, Band] = {}
        product = self._declared("SHORTNAME")
        if product and product not in PRODUCTS.values():
            raise self._error(f"is {product}, not {WANTED}")
        for name in (REFLECTIVE, *TIE_ARRAYS):
            self._array(name)
        shape = self._array(EMISSIVE).shape
        self.scans = shape[1] // ROWS_PER_SCAN if len(shape) == 3 else 0
        if self.scans > MAX_SCANS:
            raise self._error(f"has {self.scans} scans, over the limit of {MAX_SCANS}")
        if not self.scans or shape[1:] != [self.scans * ROWS_PER_SCAN, COLUMNS]:
            raise self._error(f"has bands of shape {shape}, not whole scans of {COLUMNS} columns")
        if isinstance(declared := source.attribute(_SCANS), int) and declared > self.scans:
            raise self._error(f"is a subset, with {self.scans} of its granule's {declared} scans")

    @cached_property
    def name(self) -> GranuleName:
        """From the file's name or, if it was renamed, from its metadata."""
        for text in (self.path.name, self._declared("LOCALGRANULEID")):
            if (name := GranuleName.parse(text)) and name.is_l1b:
                return name
        raise self._error("does not say which granule it is: give it back its name from NASA")

    @property
    def simulated(self) -> bool:
        return self._source.attribute(SIMULATED) is not None

    @property
    def is_dark(self) -> bool:
        """Taken in night mode, or with the sun too low everywhere."""
        night_mode = self._source.attribute(_DAY_SCANS) == 0
        return night_mode or bool((self._ties("SolarZenith") >= MAX_SOLAR_ZENITH).all())

    @cached_property
    def swath(self) -> Swath:
        swath = without_misplaced(Swath(*map(self._ties, TIE_ARRAYS)))
        if not swath.is_located:
            raise self._error("has no geolocation")
        return swath

    def _ties(self, name: str) -> np.ndarray:
        """Degrees, or NaN."""
        self._check_shape(name, [2 * self.scans, len(TIE_COLUMNS)])
        scale = self._number(name, "scale_factor", 0, default=0.01 if name in ANGLES else 1)
        with np.errstate(all="ignore"):
            degrees = self._source.read(name, None).astype(np.float32) * np.float32(scale)
        return np.where(abs(degrees) <= (90 if name == "Latitude" else 180), degrees, np.float32(np.nan))

    def planes_of(self, band: str) -> list[tuple[str, int]]:
        """The array and index of a band's counts and, if the file has them, of its uncertainties."""
        name = REFLECTIVE if int(band) <= 2 else EMISSIVE
        names = [part.strip(" \0") for part in str(self._array(name).attributes.get("band_names")).split(",")]
        if band not in names:
            raise self._error(f"has no calibrated band {band}")
        arrays = [name, name + _UNCERTAINTY] if self._source.describe(name + _UNCERTAINTY) else [name]
        for array in arrays:
            self._check_shape(array, [len(names), self.scans * ROWS_PER_SCAN, COLUMNS])
        return [(array, names.index(band)) for array in arrays]

    def band(self, band: str) -> Band:
        if band not in self._bands:
            self._bands[band] = self._read_band(band)
        return self._bands[band]

    def _read_band(self, band: str) -> Band:
        (name, index), *uncertainties = self.planes_of(band)
        kind, unit = ("reflectance", 100) if name == REFLECTIVE else ("radiance", 1)
        scale, offset = (self._number(name, f"{kind}_{part}", index) for part in ("scales", "offsets"))
        counts = self._source.read(name, index).astype(np.uint16, copy=False)
        for plane in uncertainties:
            if (uncertainty := self._source.read(*plane)).max() >= _UNUSABLE:
                counts[uncertainty >= _UNUSABLE] = 65535
        return Band(counts, unit * scale, offset)

    def _number(self, name: str, attribute: str, index: int, default: float | None = None) -> float:
        value: Any = self._array(name).attributes.get(attribute, default)
        try:
            return float(np.atleast_1d(value)[index])
        except (TypeError, ValueError, IndexError):
            raise self._error(f"has no usable {attribute} for {name}") from None

    def _check_shape(self, name: str, shape: list[int]) -> None:
        if (found := self._array(name).shape) != shape:
            raise self._error(f"has {name} of shape {found}, not {shape}")

    def _array(self, name: str) -> Array:
        if not (array := self._source.describe(name)):
            raise self._error(f"is not a whole 1 km Level 1B granule: it has no {name}")
        return array

    def _declared(self, key: str) -> str:
        """From the metadata text of collection 6.1, or from an attribute of collection 7."""
        text = str(self._source.attribute(_METADATA) or "")
        found = re.search(rf'OBJECT\s*=\s*{key}\s[^"]{{0,400}}?VALUE\s*=\s*"([^"]*)"', text)
        return found[1] if found else str(self._source.attribute(key) or "").strip(" \0")

    def _error(self, cause: str) -> GranuleError:
        return GranuleError(f"{self.path.name} {cause}.")


def packing_of(start: bytes) -> str | None:
    """What a file that starts with these 512 bytes is packed with, in words."""
    tool = "tar" if start[257:262] == b"ustar" else None
    tool = next((name for magic, name in _PACKINGS.items() if start.startswith(magic)), tool)
    return tool and f"packed with {tool}"


@contextmanager
def open_l1b(path: Path) -> Iterator[L1B]:
    """Any failure to read, now or inside the block, is a GranuleError that names the file."""
    with open_source(path) as source:
        yield L1B(path, source)


@contextmanager
def open_source(path: Path, library_only: bool = False) -> Iterator[Source]:
    """The content decides the format. `library_only` leaves our own readers out."""
    try:
        with path.open("rb") as raw:
            start = raw.read(512)
    except OSError as error:
        raise GranuleError(f"{path} cannot be read: {error.strerror}.") from error
    try:
        with ExitStack() as stack:
            if start.startswith(hdf4_elements.MAGIC):
                from cloudtracks.modis.formats.hdf4_library import open_hdf4, open_with_library

                yield stack.enter_context((open_with_library if library_only else open_hdf4)(path))
            elif start.startswith(HDF5_MAGIC):
                from cloudtracks.modis.formats.netcdf import open_netcdf

                yield stack.enter_context(open_netcdf(path, library_only))
            elif start.startswith(MAGIC):
                yield Extract(stack.enter_context(path.open("rb")))
            elif packing := packing_of(start):
                raise GranuleError(f"{path.name} is {packing}. Unpack it to scan it.")
            elif start.startswith(b"CDF"):
                raise GranuleError(f"{path.name} is a netCDF-3 file, not {WANTED}.")
            else:
                page = start.lstrip().startswith(b"<")
                kind = "a web page, probably a login page" if page else "not an HDF4 or netCDF-4 file"
                raise GranuleError(f"{path.name} is {kind if start else 'empty'}. Download it again.")
    except ValueError as error:
        raise GranuleError(f"{path.name} is damaged inside ({error}). Download it again.") from error
