"""Sunlight and heat: from radiance to temperature and reflectance, by satpy's conventions."""

from datetime import UTC, datetime, timedelta

import cv2
import numpy as np

from cloudtracks.modis.names import Platform

_EPOCH = datetime(2000, 1, 1, 12, tzinfo=UTC)

COS_DUSK = float(np.cos(np.radians(88)))

_COS_LOWEST = float(np.cos(np.radians(85)))
_H, _C, _K = 6.6260755e-34, 2.9979246e8, 1.380658e-23
_C1, _C2 = 2 * _H * _C**2, _H * _C / _K

# Central wavenumber (1/cm), and the slope and intercept (K) that correct for the band's width.
_THERMAL = {
    "20": (2641.775, 0.9993411, 0.4770532),
    "31": (908.0884, 0.9995608, 0.1302699),
    "32": (831.5399, 0.9997256, 0.07181833),
    "33": (748.3394, 0.9999160, 0.01972608),
}
# Aqua's band 20 lies at shorter waves, and Terra's constants, which satpy uses for both, read it 0.39 K low.
_AQUA_20 = (2646.002, 0.9990739, 0.4458844)

# Band 20's response as a three-point quadrature (wavelengths and weights, both in um), and the sunlight
# in the band (W/m2). From NASA's curves for detector 1 and the E-490 spectrum: scripts/fit_band20.py.
_BAND_20: dict[Platform, tuple[tuple[float, ...], tuple[float, ...], float]] = {
    "terra": ((3.700472, 3.789987, 3.876975), (0.0453064, 0.09671, 0.0429744), 1.980383),
    "aqua": ((3.691993, 3.78221, 3.869872), (0.0455028, 0.0973853, 0.0427464), 2.002949),
}


def towards_sun(time: datetime) -> np.ndarray:
    """A unit vector fixed to the Earth, with x at longitude 0 and z at the north pole."""
    days = (time - _EPOCH) / timedelta(days=1)
    anomaly = np.radians(357.528 + 0.9856003 * days)
    longitude = np.radians(280.460 + 0.9856474 * days + 1.915 * np.sin(anomaly) + 0.020 * np.sin(2 * anomaly))
    tilt = np.radians(23.439 - 4e-7 * days)
    x, y, z = np.cos(longitude), np.cos(tilt) * np.sin(longitude), np.sin(tilt) * np.sin(longitude)
    spin = np.radians(280.46061837 + 360.98564736629 * days)
    return np.array([x * np.cos(spin) + y * np.sin(spin), y * np.cos(spin) - x * np.sin(spin), z])


def planck(wavelength_m: float, kelvin: np.ndarray) -> np.ndarray:
    """W/m2/um/sr."""
    return _C1 / (1e6 * wavelength_m**5 * np.expm1(_C2 / (wavelength_m * kelvin)))


def _constants(band: str, platform: Platform) -> tuple[float, float, float]:
    return _AQUA_20 if (platform, band) == ("aqua", "20") else _THERMAL[band]


def temperature(band: str, radiance: np.ndarray, platform: Platform = "terra") -> np.ndarray:
    """Brightness temperature (K), or NaN where the radiance is not positive.

    In single precision like satpy's, because the last digit decides which 0.1 K step a count falls in.
    """
    h, c, k, wavenumber, slope, intercept = np.array([_H, _C, _K, *_constants(band, platform)], np.float32)
    wavelength_m = 1 / (wavenumber * 100)
    ratio = 2 * h * c * c / (1e6 * np.where(radiance > 0, radiance, np.nan) * wavelength_m**5)
    return (h * c / k / (wavelength_m * np.log(ratio + 1)) - intercept) / slope


def radiance(band: str, kelvin: np.ndarray, platform: Platform = "terra") -> np.ndarray:
    """The inverse of `temperature`."""
    wavenumber, slope, intercept = _constants(band, platform)
    return planck(0.01 / wavenumber, kelvin * slope + intercept)


def band20_emission(platform: Platform, kelvin: np.ndarray) -> np.ndarray:
    """What a black body emits within band 20 (W/m2/sr)."""
    wavelengths, weights, _ = _BAND_20[platform]
    return np.tensordot(weights, [planck(1e-6 * um, kelvin) for um in wavelengths], 1)


def band20_sunlight(platform: Platform, cos_zenith: np.ndarray) -> np.ndarray:
    """What a white surface reflects within band 20 (W/m2/sr). The sun is held above 85°."""
    white = _BAND_20[platform][2] / np.pi
    sunlight = cos_zenith * white
    if not cos_zenith.min() >= _COS_LOWEST:
        sunlight[cos_zenith < _COS_LOWEST] = _COS_LOWEST * white
    return sunlight


def co2_transmission(kelvin31: np.ndarray, kelvin33: np.ndarray) -> np.ndarray:
    """The share of band 20's emission that carbon dioxide lets through (Rosenfeld's formula)."""
    share: np.ndarray = cv2.divide(kelvin33, kelvin31, scale=0.25)
    share += 0.75
    share *= share
    share *= share
    return share


def correct_for_sun(reflectance: np.ndarray, cos_zenith: np.ndarray) -> None:
    """Divide by cos(zenith), in place. Beyond 88° the correction fades, to nothing at 95°."""
    if not cos_zenith.min() > COS_DUSK:
        low = cos_zenith <= COS_DUSK
        beyond = np.degrees(np.arccos(cos_zenith[low].clip(-1))) - 88
        reflectance[low] *= np.maximum(1 - np.log2(1 + beyond / 7), 0)
        cos_zenith = np.maximum(cos_zenith, COS_DUSK)
    reflectance /= cos_zenith
