"""Rebuild cloudtracks/ocean/ocean.npz from NOAA's GLOBE 1 km elevation model (public domain).

    uv run --with global-land-mask python scripts/build_land_mask.py

That package unpacks 930 MB as it is imported. Packed into bits and bands, a granule needs about 20 MB.
"""

import numpy as np
from global_land_mask import globe

from cloudtracks.ocean import BAND_ROWS, MASK_FILE

bits = np.packbits(globe._mask, axis=1, bitorder="little")
bands = np.split(bits, len(bits) // BAND_ROWS)
np.savez_compressed(MASK_FILE, **{str(index): band for index, band in enumerate(bands)})
