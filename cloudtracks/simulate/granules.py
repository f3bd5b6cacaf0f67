"""Write Level 1B files in NASA's layout from the channels that a composite should show."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import numpy as np

from cloudtracks.modis import radiometry
from cloudtracks.modis.geolocation import Swath, fill_pixels
from cloudtracks.modis.geometry import COLUMNS, ROWS_PER_SCAN
from cloudtracks.modis.l1b import ANGLES, EMISSIVE, MAX_COUNT, REFLECTIVE, SIMULATED
from cloudtracks.modis.names import GranuleName

FILL, SATURATED = 65535, 65533
DATASETS = {
    REFLECTIVE: "1,2",
    "EV_500_Aggr1km_RefSB": "3,4,5,6,7",
    "EV_1KM_RefSB": "8,9,10,11,12,13lo,13hi,14lo,14hi,15,16,17,18,19,26",
    EMISSIVE: "20,21,22,23,24,25,27,28,29,30,31,32,33,34,35,36",
}

# Scale and offset, near those of a real Terra granule.
_CALIBRATION = {
    "1": (5.77e-5, 0.0),
    "2": (3.47e-5, 0.0),
    "20": (6.26e-5, 2730.583),
    "31": (8.4e-4, 1577.34),
    "32": (7.3e-4, 1658.221),
    "33": (2.62e-4, 2501.298),
}
_OTHER_CALIBRATION = (5e-5, 0.0)


@dataclass(frozen=True, eq=False)
class Granule:
    """Counts by band name, which may be changed before writing. Bands that are left out are constant."""

    name: GranuleName
    swath: Swath
    counts: dict[str, np.ndarray]

    @classmethod
    def showing(
        cls, name: GranuleName, swath: Swath, visible: np.ndarray, shortwave: np.ndarray, kelvin: np.ndarray
    ) -> Self:
        """The granule whose day-microphysics channels are these (%, %, K)."""
        cos_zenith = np.cos(np.radians(fill_pixels(swath.solar_zenith)))
        kelvin33 = kelvin - 0.25 * np.maximum(kelvin - 220, 0)
        emitted = radiometry.band20_emission(name.platform, kelvin) * radiometry.co2_transmission(
            kelvin, kelvin33
        )
        seen = emitted + shortwave / 100 * (radiometry.band20_sunlight(name.platform, cos_zenith) - emitted)
        scale = np.arange(150.0, 360, 0.5)
        kelvin20 = np.interp(seen, radiometry.band20_emission(name.platform, scale), scale)
        thermal = {"20": kelvin20, "31": kelvin, "32": kelvin - 0.4, "33": kelvin33}
        values = {band: radiometry.radiance(band, field, name.platform) for band, field in thermal.items()}
        values |= {"2": visible / 100 * cos_zenith, "1": visible / 102 * cos_zenith}
        counts = {}
        for band, field in values.items():
            scaled = np.rint(field / _CALIBRATION[band][0] + _CALIBRATION[band][1])
            counts[band] = np.where(scaled > MAX_COUNT, SATURATED, scaled.clip(0)).astype(np.uint16)
            if band in ("1", "2"):
                counts[band][_night_rows(swath)] = FILL
        return cls(name, swath, counts)

    def write(self, folder: Path, compress: bool = True) -> Path:
        """HDF4 with each array deflated whole or, if the name says collection 7, chunked netCDF-4."""
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / self.name.filename
        (self._write_netcdf if path.suffix == ".nc" else self._write_hdf4)(path, compress)
        return path

    def _write_hdf4(self, path: Path, compress: bool) -> None:
        from pyhdf.SD import SD, SDC

        file = SD(str(path), SDC.WRITE | SDC.CREATE | SDC.TRUNC)
        for name, data, fill, limits, about in self._arrays():
            dataset = file.create(name, getattr(SDC, data.dtype.name.upper()), data.shape)
            dataset.setfillvalue(fill)
            dataset.setrange(*limits)
            for key, value in about.items():
                kind = SDC.CHAR8 if isinstance(value, str) else SDC.FLOAT32 if np.ndim(value) else SDC.FLOAT64
                dataset.attr(key).set(kind, value)
            if compress:
                dataset.setcompress(SDC.COMP_DEFLATE, 1)
            dataset[:] = data
            dataset.endaccess()
        for key, value in (self._attributes() | {"CoreMetadata.0": _core_metadata(self.name)}).items():
            file.attr(key).set(SDC.CHAR8 if isinstance(value, str) else SDC.INT32, value)
        file.end()

    def _write_netcdf(self, path: Path, compress: bool) -> None:
        """In the small chunks of collection 6.1. NASA's own have 1 to 3 chunks to an array."""
        import h5py

        from cloudtracks.modis.formats.netcdf import GROUPS

        with h5py.File(path, "w", libver=("v108", "v108"), track_order=True) as file:
            for name, data, fill, limits, about in self._arrays():
                chunks = (
                    (1, ROWS_PER_SCAN, COLUMNS) if data.ndim == 3 else (min(32, len(data)), data.shape[1])
                )
                storage = {"chunks": chunks, "compression": 4, "shuffle": True} if compress else {}
                where = f"{GROUPS[name in ('Latitude', 'Longitude')]}/{name}"
                attributes = file.create_dataset(where, data=data, fillvalue=fill, **storage).attrs
                attributes["valid_range"] = np.array(limits, data.dtype)
                for key, value in about.items():
                    attributes[key] = np.array(
                        value, "S" if isinstance(value, str) else "f4" if np.ndim(value) else "f8"
                    )
            file.attrs.update(self._attributes(), ShortName=self.name.product, LocalGranuleID=path.name)

    def _attributes(self) -> dict[str, Any]:
        scans, dark = self.swath.rows // ROWS_PER_SCAN, int(_night_rows(self.swath).sum()) // ROWS_PER_SCAN
        return {
            "Number of Scans": scans,
            "Number of Day mode scans": scans - dark,
            "Number of Night mode scans": dark,
            SIMULATED: "Made by the cloudtracks simulator. Not an observation.",
        }

    def _arrays(self) -> Iterator[tuple[str, np.ndarray, float, tuple[float, float], dict[str, Any]]]:
        """Each one's name, data, fill value, valid range and other attributes."""
        swath = self.swath
        yield "Latitude", np.nan_to_num(swath.lat, nan=-999), -999.0, (-90.0, 90.0), {"units": "degrees"}
        yield "Longitude", np.nan_to_num(swath.lon, nan=-999), -999.0, (-180.0, 180.0), {"units": "degrees"}
        blank = np.full((swath.rows, COLUMNS), 4000, np.uint16)
        for name, band_names in DATASETS.items():
            bands = band_names.split(",")
            counts = np.stack([self.counts.get(band, blank) for band in bands])
            scales, offsets = zip(
                *(_CALIBRATION.get(band, _OTHER_CALIBRATION) for band in bands), strict=True
            )
            about: dict[str, Any] = {"band_names": band_names, "units": "none"}
            for kind in ("radiance",) if name == EMISSIVE else ("radiance", "reflectance"):
                about |= {f"{kind}_scales": list(scales), f"{kind}_offsets": list(offsets)}
            yield name, counts, FILL, (0, MAX_COUNT), about
            uncertainty = np.where(counts > MAX_COUNT, np.uint8(15), np.uint8(2))
            uncertainty[counts == FILL] = 255
            yield f"{name}_Uncert_Indexes", uncertainty, 255, (0, 15), {"units": "none"}
        angles = (swath.sensor_zenith, swath.sensor_azimuth, swath.solar_zenith, swath.solar_azimuth)
        for name, degrees in zip(ANGLES, angles, strict=True):
            stored = np.nan_to_num(np.rint(degrees * 100), nan=-32767).astype(np.int16)
            yield name, stored, -32767, (-18000, 18000), {"units": "degrees", "scale_factor": 0.01}


def _night_rows(swath: Swath) -> np.ndarray:
    dark = (swath.solar_zenith > 90).reshape(swath.rows // ROWS_PER_SCAN, -1).all(axis=1)
    return np.repeat(dark, ROWS_PER_SCAN)


def _core_metadata(name: GranuleName) -> str:
    def block(kind: str, title: str, *inside: str) -> str:
        return "\n".join([f"{kind} = {title}", *inside, f"END_{kind} = {title}"])

    def item(key: str, value: str) -> str:
        return block("OBJECT", key, "NUM_VAL = 1", f'VALUE = "{value}"')

    times = []
    for edge, time in (("BEGINNING", name.start), ("ENDING", name.start + timedelta(minutes=5))):
        times += [item(f"RANGE{edge}DATE", f"{time:%F}"), item(f"RANGE{edge}TIME", f"{time:%T.%f}")]
    sensor = "ASSOCIATEDPLATFORMINSTRUMENTSENSOR"
    platform = item("ASSOCIATEDPLATFORMSHORTNAME", name.platform.title())
    groups = [
        block("GROUP", "ECSDATAGRANULE", item("LOCALGRANULEID", name.filename)),
        block("GROUP", "COLLECTIONDESCRIPTIONCLASS", item("SHORTNAME", name.product)),
        block("GROUP", "RANGEDATETIME", *times),
        block("GROUP", sensor, block("OBJECT", f"{sensor}CONTAINER", platform)),
    ]
    return block("GROUP", "INVENTORYMETADATA", *groups) + "\nEND\n"
