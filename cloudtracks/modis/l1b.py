"""Read MOD021KM and MYD021KM files (HDF4)."""

import mmap
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from pyhdf.error import HDF4Error
from pyhdf.SD import SD, SDC

from cloudtracks.errors import GranuleError
from cloudtracks.modis.chunks import ChunkReader, OtherLayout
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.geometry import COLUMNS, ROWS_PER_SCAN, TIE_COLUMNS
from cloudtracks.modis.names import PRODUCTS, GranuleName

MAX_COUNT = 32767
MAX_SCANS = 1000
REFLECTIVE, EMISSIVE = "EV_250_Aggr1km_RefSB", "EV_1KM_Emissive"
ANGLES = ("SensorZenith", "SensorAzimuth", "SolarZenith", "SolarAzimuth")

SIMULATED = "Simulated"

_MAGIC = b"\x0e\x03\x13\x01"
_UNUSABLE = 15
_TYPES = {SDC.UINT16: np.uint16, SDC.UINT8: np.uint8, SDC.INT16: np.int16, SDC.FLOAT32: np.float32}


@dataclass(frozen=True, eq=False)
class Band:
    """Counts, and what they measure: reflectance (%) in bands 1 and 2, otherwise W/m2/um/sr."""

    counts: np.ndarray
    scale: float
    offset: float

    def values(self, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """float32, with NaN for bad counts. `convert` runs once per possible count, not per pixel."""
        table = np.full(65536, np.nan, np.float32)
        table[: MAX_COUNT + 1] = convert(
            (np.arange(MAX_COUNT + 1, dtype=np.float32) - self.offset) * self.scale
        )
        return cv2.LUT(self.counts, table)


class L1B:
    """An open file. It cannot pass between processes or threads."""

    def __init__(self, path: Path, file: SD, chunks: ChunkReader) -> None:
        self.path, self._file, self._chunks = path, file, chunks
        self._bands: dict[str, Band] = {}
        self._metadata = str(self._attribute("CoreMetadata.0") or "")
        product = self._declared("SHORTNAME")
        if product and product not in PRODUCTS.values():
            raise self._error(f"is {product}, not a 1 km Level 1B granule (MOD021KM or MYD021KM)")
        self._require(REFLECTIVE, EMISSIVE, "Longitude", "Latitude", *ANGLES)
        shape = file.select(EMISSIVE).info()[2]
        self.scans = shape[1] // ROWS_PER_SCAN if np.size(shape) == 3 else 0
        if self.scans > MAX_SCANS:
            raise self._error(f"has {self.scans} scans, over the limit of {MAX_SCANS}")
        if not self.scans or shape[1:] != [self.scans * ROWS_PER_SCAN, COLUMNS]:
            raise self._error(f"has bands of shape {shape}, not whole scans of {COLUMNS} columns")

    @cached_property
    def name(self) -> GranuleName:
        """From the file's name or, if it was renamed, from its metadata."""
        for text in (self.path.name, self._declared("LOCALGRANULEID")):
            if (name := GranuleName.parse(text)) and name.is_l1b:
                return name
        raise self._error("does not say which granule it is: give it back its name from NASA")

    @property
    def simulated(self) -> bool:
        return self._attribute(SIMULATED) is not None

    @property
    def in_night_mode(self) -> bool:
        return self._attribute("Number of Day mode scans") == 0

    @cached_property
    def swath(self) -> Swath:
        shape = [2 * self.scans, len(TIE_COLUMNS)]
        fields = []
        for name, limit in (("Longitude", 180), ("Latitude", 90), *((angle, 180) for angle in ANGLES)):
            scale = self._file.select(name).attributes().get("scale_factor", 0.01 if name in ANGLES else 1)
            degrees = self._read(name, shape).astype(np.float32) * np.float32(scale)
            fields.append(np.where(abs(degrees) <= limit, degrees, np.float32(np.nan)))
        if not np.isfinite(fields[0] + fields[1]).reshape(self.scans, -1).all(axis=1).any():
            raise self._error("has no geolocation")
        return Swath(*fields)

    def band(self, band: str) -> Band:
        if band not in self._bands:
            self._bands[band] = self._read_band(band)
        return self._bands[band]

    def _read_band(self, band: str) -> Band:
        name, kind, unit = (REFLECTIVE, "reflectance", 100) if int(band) <= 2 else (EMISSIVE, "radiance", 1)
        data = self._file.select(name)
        attributes = data.attributes()
        names = [part.strip(" \0") for part in attributes.get("band_names", "").split(",")]
        if band not in names or not {f"{kind}_scales", f"{kind}_offsets"} <= attributes.keys():
            raise self._error(f"has no calibrated band {band}")
        index, shape = names.index(band), [self.scans * ROWS_PER_SCAN, COLUMNS]
        counts = self._read(name, shape, index).astype(np.uint16, copy=False)
        if f"{name}_Uncert_Indexes" in self._datasets:
            uncertainty = self._read(f"{name}_Uncert_Indexes", shape, index)
            if uncertainty.max() >= _UNUSABLE:
                counts[uncertainty >= _UNUSABLE] = 65535
        scale, offset = (np.atleast_1d(attributes[f"{kind}_{part}"])[index] for part in ("scales", "offsets"))
        return Band(counts, unit * float(scale), float(offset))

    def _read(self, name: str, shape: list[int], index: int | None = None) -> np.ndarray:
        """A two-dimensional array, or band `index` of a stack of them."""
        data = self._file.select(name)
        _, rank, sides, kind, _ = data.info()
        if rank != (2 if index is None else 3) or sides[-2:] != shape or (index or 0) >= sides[0]:
            raise self._error(f"has {name} of shape {sides}, which does not fit {self.scans} scans")
        try:
            return self._chunks.read(data.ref(), sides, _TYPES[kind], index)
        except (OtherLayout, KeyError):
            return data.get() if index is None else data.get([index, 0, 0], [1, *shape])[0]

    @cached_property
    def _datasets(self) -> set[str]:
        return set(self._file.datasets())

    def _require(self, *names: str) -> None:
        if missing := [name for name in names if name not in self._datasets]:
            raise self._error(f"is not a whole 1 km Level 1B granule: it has no {missing[0]}")

    def _attribute(self, name: str) -> object:
        return getattr(self._file, name, None)

    def _declared(self, key: str) -> str:
        found = re.search(rf'OBJECT\s*=\s*{key}\s.*?VALUE\s*=\s*"([^"]*)"', self._metadata, re.DOTALL)
        return found[1] if found else ""

    def _error(self, cause: str) -> GranuleError:
        return GranuleError(f"{self.path.name} {cause}.")


@contextmanager
def open_l1b(path: Path) -> Iterator[L1B]:
    """Any failure to read, now or inside the block, is a GranuleError that names the file."""
    try:
        with path.open("rb") as raw:
            start = raw.read(64)
    except OSError as error:
        raise GranuleError(f"{path} cannot be read: {error.strerror}.") from error
    if start.startswith(b"\x89HDF"):
        raise GranuleError(f"{path.name} is netCDF-4, as collection 7 is. Use the collection 6.1 file.")
    if not start.startswith(_MAGIC):
        kind = "a web page, probably a login page" if start.lstrip().startswith(b"<") else "not an HDF4 file"
        raise GranuleError(f"{path.name} is {kind if start else 'empty'}. Download it again.")
    try:
        file = SD(str(path))
    except HDF4Error as error:
        raise GranuleError(f"{path.name} is truncated or damaged ({error}). Download it again.") from error
    try:
        with path.open("rb") as raw, mmap.mmap(raw.fileno(), 0, access=mmap.ACCESS_READ) as mapped:
            yield L1B(path, file, ChunkReader(mapped))
    except (HDF4Error, ValueError) as error:
        raise GranuleError(f"{path.name} is damaged inside ({error}). Download it again.") from error
    finally:
        file.end()
