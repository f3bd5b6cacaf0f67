"""Read MOD06_L2 and MYD06_L2, the cloud product, whose 1 km pixels are those of the Level 1B granule."""

import numpy as np

from cloudtracks.errors import GranuleError
from cloudtracks.modis.formats.source import Source
from cloudtracks.modis.geometry import COLUMNS, TIE_STEP

PRODUCT = "06_L2"
LIQUID = 2
# Our name for each array, and NASA's.
FINE = {
    "phase": "Cloud_Phase_Optical_Properties",
    "re_um": "Cloud_Effective_Radius",
    "re37_um": "Cloud_Effective_Radius_37",
    "re_uncertainty_pct": "Cloud_Effective_Radius_Uncertainty",
    "tau": "Cloud_Optical_Thickness",
    "top_m": "cloud_top_height_1km",
    "top_k": "cloud_top_temperature_1km",
    "layers": "Cloud_Multi_Layer_Flag",
    "inhomogeneity_pct": "Cloud_Mask_SPI",
}
# The arrays above leave out pixels that are partly cloudy or at a cloud's edge. These hold them.
PARTLY_CLOUDY = {f"{key}_pcl": f"{FINE[key]}_PCL" for key in ("re_um", "re37_um", "tau")}
COARSE = {
    "lon": "Longitude",
    "lat": "Latitude",
    "cloud_fraction": "Cloud_Fraction",
    "solar_zenith": "Solar_Zenith",
    "view_zenith": "Sensor_Zenith",
}
COARSE_COLUMNS = COLUMNS // TIE_STEP


def read_pixels(
    source: Source, filename: str, rows: int, row: np.ndarray, column: np.ndarray
) -> dict[str, np.ndarray]:
    """Every array's values at these pixels of a granule with `rows` rows. Fill is NaN.

    `partly_cloudy` marks the pixels whose radius and thickness come from the arrays for those.
    """
    fine = (rows, COLUMNS), (row, column)
    coarse = (
        (rows // TIE_STEP, COARSE_COLUMNS),
        (row // TIE_STEP, np.minimum(column // TIE_STEP, COARSE_COLUMNS - 1)),
    )
    values = {
        key: _read(source, filename, name, *(fine if key in FINE else coarse))
        for key, name in (FINE | COARSE).items()
    }
    values["partly_cloudy"] = lacking = (values["phase"] == LIQUID) & np.isnan(
        values["re_um"] + values["tau"]
    )
    if lacking.any():
        for key, name in PARTLY_CLOUDY.items():
            values[key.removesuffix("_pcl")][lacking] = _read(source, filename, name, *fine)[lacking]
    return values


def _read(
    source: Source, filename: str, name: str, shape: tuple[int, int], at: tuple[np.ndarray, np.ndarray]
) -> np.ndarray:
    if not (array := source.describe(name)):
        raise GranuleError(f"{filename} is not a whole MOD06 or MYD06 granule: it has no {name}.")
    if tuple(array.shape[:2]) != shape:
        raise GranuleError(
            f"{filename} has {name} of shape {array.shape}, but its granule has {list(shape)}."
        )
    # The inhomogeneity has a last axis, with 0.66 µm first.
    stored = np.atleast_3d(source.read(name, None))[at][:, 0]
    about = array.attributes
    # MODIS takes the offset off first, which is not what CF does.
    scaled = (stored.astype(float) - about.get("add_offset", 0)) * about.get("scale_factor", 1)
    return np.where(stored == about.get("_FillValue"), np.nan, scaled)


def droplets_cm3(tau: np.ndarray, re_um: np.ndarray) -> np.ndarray:
    """Droplet number in an adiabatic cloud with k = 0.8 and a condensation rate of 1.9e-6 kg m-4."""
    return 1.37e-11 * np.sqrt(tau) * (re_um * 1e-6) ** -2.5


def water_path_gm2(tau: np.ndarray, re_um: np.ndarray) -> np.ndarray:
    """For an adiabatic cloud. NASA's own Cloud_Water_Path is for a uniform one, and is a fifth higher."""
    return 5 / 9 * tau * re_um


def filters(pixels: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Strict follows Gryspeerdt and others (2022), and loose Manshausen and others (2022)."""
    liquid = (pixels["phase"] == LIQUID) & (pixels["tau"] > 0) & (pixels["re_um"] > 0)
    strict = liquid & (pixels["tau"] > 4) & (pixels["re_um"] > 4) & (pixels["cloud_fraction"] > 0.9)
    strict &= (pixels["inhomogeneity_pct"] < 30) & (pixels["layers"] == 1) & (pixels["top_k"] > 268)
    strict &= (pixels["solar_zenith"] < 65) & (pixels["view_zenith"] < 55) & ~pixels["partly_cloudy"]
    return {"strict": strict, "loose": liquid & (pixels["re_uncertainty_pct"] <= 10)}
