"""Our recipes as satpy makes them. The tests compare against this, and the benchmark times it."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import dask
import numpy as np
from pyspectral.rsr_reader import RSRDict
from pyspectral.testing import mock_pyspectral_downloads
from satpy import Scene
from satpy.composites.core import GenericCompositor
from trollimage.xrimage import XRImage

_CURVES = {"Terra": ("terra_rsr.20.inb.final", 1), "Aqua": ("aqua_20.tv.1pct.det", 1000)}


@contextmanager
def local_responses(folder: Path) -> Iterator[None]:
    """Hand pyspectral NASA's band 20 curves from `folder`, in place of its download."""

    def load(path: Path) -> dict:
        platform = "Terra" if "Terra" in path.stem else "Aqua"
        name, per_um = _CURVES[platform]
        table = np.loadtxt(folder / name)
        _, _, wavelength, response = table[(table[:, 1] == 1) & (table[:, 3] >= 0)].T
        wavelength = wavelength / per_um
        centre = np.trapezoid(wavelength * response, wavelength) / np.trapezoid(response, wavelength)
        curves = RSRDict("modis")
        curves["20"] = {
            "det-1": {"wavelength": wavelength, "response": response, "central_wavelength": centre}
        }
        about = {
            "platform_name": f"EOS-{platform}",
            "instrument": "modis",
            "description": "",
            "band_names": ["20"],
        }
        return about | {"rsr": curves}

    logging.getLogger("pyspectral").setLevel(logging.ERROR)
    with (
        TemporaryDirectory() as cache,
        mock_pyspectral_downloads(tmp_path=Path(cache), rsr_files_kwargs={"side_effect": load}),
    ):
        yield


def satpy_composite(path: Path, recipe: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The equalised RGB picture, and each pixel's longitude and latitude, on one thread."""
    with dask.config.set(scheduler="synchronous"):
        scene = Scene(filenames=[str(path)], reader="modis_l1b")
        if recipe == "paper":
            scene.load(["1", "20", "32"], resolution=1000)
            data = GenericCompositor("paper")([scene[band] for band in ("1", "20", "32")])
        else:
            scene.load(["day_microphysics"], resolution=1000)
            data = scene["day_microphysics"]
        image = XRImage(data)
        image.stretch("histogram")
        rgba, lon, lat = dask.compute(image.finalize()[0].data, *data.attrs["area"].get_lonlats())
    return np.moveaxis(rgba[:3] * (rgba[3] > 0), 0, 2), lon, lat
