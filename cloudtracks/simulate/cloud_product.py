"""Write MOD06 files in NASA's layout, for a deck of liquid cloud that ship plumes have changed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from cloudtracks.modis import mod06
from cloudtracks.modis.geolocation import Swath
from cloudtracks.modis.names import GranuleName
from cloudtracks.simulate.plumes import Plume, render
from cloudtracks.simulate.window import Window

# Type, scale, offset and fill value.
_CODING = {
    "phase": ("int8", 1, 0, 0),
    "layers": ("int8", 1, 0, 0),
    "cloud_fraction": ("int8", 0.01, 0, 127),
    "top_m": ("int16", 1, 0, -999),
    "top_k": ("int16", 0.01, -15000, -999),
    "lon": ("float32", 1, 0, -999.9),
    "lat": ("float32", 1, 0, -999.9),
}
_USUAL_CODING = ("int16", 0.01, 0, -9999)


def simulate_clouds(
    rng: np.random.Generator, swath: Swath, plumes: Sequence[Plume], radius_change: float
) -> dict[str, np.ndarray]:
    """The arrays that `mod06` names. Within a plume's width, droplets change in radius by that share.

    The water path stays as it was, so the optical thickness rises as the radius falls.
    """
    window = Window(swath.rows)

    def field(spread: float, scale_km: float) -> np.ndarray:
        smooth = ndimage.gaussian_filter(rng.standard_normal(window.ground_shape, np.float32), scale_km)
        return np.exp(spread * smooth / smooth.std())

    polluted = np.zeros(window.ground_shape, bool)
    for plume in plumes:
        steady = replace(plume, strength=1, tail_share=1, roughness=0, lumpiness=0)
        polluted |= render(rng, steady, window.origin_km, window.ground_shape) > 0.25
    change = 1 + np.float32(radius_change) * polluted
    radius = window.observe(13 * field(0.08, 25) * field(0.04, 2) * change)
    tau = window.observe(12 * field(0.2, 25) * field(0.1, 2) / change)
    even, ties = np.ones_like(tau), np.s_[:, : mod06.COARSE_COLUMNS]
    return {
        **dict.fromkeys(mod06.PARTLY_CLOUDY, np.nan * even),
        "phase": mod06.LIQUID * even,
        "re_um": radius,
        "re37_um": 0.95 * radius,
        "re_uncertainty_pct": 7 * even,
        "tau": tau,
        "top_m": 1000 * even,
        "top_k": 284 * even,
        "layers": even.copy(),
        "inhomogeneity_pct": np.dstack([8 * even, 9 * even]),
        "lon": swath.lon[ties],
        "lat": swath.lat[ties],
        "cloud_fraction": np.ones_like(swath.lon[ties]),
        "solar_zenith": swath.solar_zenith[ties],
        "view_zenith": swath.sensor_zenith[ties],
    }


def write_clouds(folder: Path, granule: GranuleName, arrays: dict[str, np.ndarray]) -> Path:
    """The cloud product of a Level 1B granule. NaN is stored as fill."""
    from pyhdf.SD import SD, SDC

    folder.mkdir(parents=True, exist_ok=True)
    path = folder / replace(granule, product=granule.product[:3] + mod06.PRODUCT).filename
    file = SD(str(path), SDC.WRITE | SDC.CREATE | SDC.TRUNC)
    for key, values in arrays.items():
        kind, scale, offset, fill = _CODING.get(key, _USUAL_CODING)
        stored = values if kind == "float32" else np.rint(values / scale + offset)
        dataset = file.create(
            (mod06.FINE | mod06.PARTLY_CLOUDY | mod06.COARSE)[key], getattr(SDC, kind.upper()), values.shape
        )
        dataset.setfillvalue(fill)
        dataset.attr("scale_factor").set(SDC.FLOAT64, scale)
        dataset.attr("add_offset").set(SDC.FLOAT64, offset)
        dataset.setcompress(SDC.COMP_DEFLATE, 1)
        dataset[:] = np.nan_to_num(stored, nan=fill).astype(kind)
        dataset.endaccess()
    file.end()
    return path
