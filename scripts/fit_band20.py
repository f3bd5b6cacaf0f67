"""Print the band 20 constants in cloudtracks/modis/radiometry.py.

    uv run --extra satpy python scripts/fit_band20.py FOLDER

FOLDER holds NASA's response curves, terra_rsr.20.inb.final and aqua_20.tv.1pct.det.
"""

import sys
from pathlib import Path

import numpy as np
from pyspectral.solar import SolarIrradianceSpectrum

from cloudtracks.modis.radiometry import planck

for platform, name, per_um in (("terra", "terra_rsr.20.inb.final", 1), ("aqua", "aqua_20.tv.1pct.det", 1000)):
    table = np.loadtxt(Path(sys.argv[1]) / name)
    _, _, wavelength, response = table[(table[:, 1] == 1) & (table[:, 3] >= 0)].T
    wavelength = wavelength / per_um
    # Gaussian quadrature: the nodes are the roots of the cubic that is orthogonal under the response.
    moments = np.array([np.trapezoid(response * (wavelength - 3.78) ** n, wavelength) for n in range(6)])
    cubic = np.linalg.solve([moments[n : n + 3] for n in range(3)], -moments[3:])
    nodes = np.sort(np.roots([1, *cubic[::-1]]).real)
    weights = np.linalg.solve(np.vander(nodes, increasing=True).T, moments[:3])
    curve = {"wavelength": wavelength, "response": response}
    flux = SolarIrradianceSpectrum(dlambda=0.0005).inband_solarflux(curve)
    constants = (
        tuple((nodes + 3.78).round(6).tolist()),
        tuple(weights.round(7).tolist()),
        round(float(flux), 6),
    )
    print(f'    "{platform}": {constants},')
    # A black body's radiance, as a temperature at the central wavenumber, is nearly linear in its own.
    kelvin = np.arange(230.0, 321, 5)
    seen = np.trapezoid(response * planck(1e-6 * wavelength, kelvin[:, None]), wavelength) / moments[0]
    wavenumber = round(float(np.trapezoid(response * 1e4 / wavelength, wavelength) / moments[0]), 3)
    grid = np.arange(220, 330, 0.01)
    line = np.polyfit(kelvin, np.interp(seen, planck(0.01 / wavenumber, grid), grid), 1)
    print(f"    wavenumber, slope and intercept: {(wavenumber, *line.round(7).tolist())}")
