"""Any other composite that satpy knows, by its name there and with satpy's own stretch."""

import tempfile
from pathlib import Path

import numpy as np

from cloudtracks.errors import CloudtracksError, GranuleError, needs_extra
from cloudtracks.modis.l1b import L1B
from cloudtracks.modis.names import COLLECTIONS
from cloudtracks.modis.recipes import RECIPES, Channel, Composite, share_gaps


def check_recipe(name: str) -> None:
    """Fail before any download if satpy is missing or has no such composite."""
    if name in RECIPES:
        return
    try:
        with needs_extra("satpy"):
            from satpy.composites.config_loader import load_compositor_configs_for_sensors
    except CloudtracksError as error:
        raise CloudtracksError(f"Recipe '{name}' is none of {', '.join(RECIPES)}. {error}") from error
    known = sorted({key["name"] for key in load_compositor_configs_for_sensors(["modis"])[0]["modis"]})
    if name not in known:
        raise CloudtracksError(
            f"Recipe '{name}' is unknown: use {', '.join(RECIPES)} or one of satpy's MODIS composites, "
            "such as natural_color or dust."
        )


def build_with_satpy(granule: L1B, name: str) -> Composite:
    if granule.name.collection == COLLECTIONS["7"]:
        raise CloudtracksError(f"satpy cannot read collection 7, so {name} needs collection 6.1.")
    import dask
    from satpy import Scene
    from satpy.enhancements.enhancer import get_enhanced_image

    # satpy goes by the file's name, and HDF4 handles are not safe in threads.
    with tempfile.TemporaryDirectory() as folder, dask.config.set(scheduler="synchronous"):
        link = Path(folder) / f"{granule.name.granule_id}.061.{granule.name.start:%Y%j%H%M%S}.hdf"
        link.symlink_to(granule.path.resolve())
        try:
            scene = Scene(filenames=[str(link)], reader="modis_l1b")
            scene.load([name], resolution=1000)
            data = scene[name].compute()
        except KeyError as error:
            raise CloudtracksError(f"satpy cannot make {name} from the bands of a 1 km file.") from error
        except OSError as error:
            raise GranuleError(f"satpy cannot make {name} from {granule.path.name}: {error}.") from error
        picture = get_enhanced_image(data.chunk()).pil_image().convert("RGB")

    stack = data.to_numpy().astype(np.float32).reshape(-1, *data.shape[-2:])
    planes = [stack[index if len(stack) >= 3 else 0].copy() for index in range(3)]
    bad = share_gaps(planes)
    units = str(data.attrs.get("units") or "")
    channels = [Channel(f"{name}, channel {n + 1}", units, plane) for n, plane in enumerate(planes)]
    return Composite(np.array(picture) * ~bad[..., None], channels, bad)
