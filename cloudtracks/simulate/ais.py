"""AIS reports in MarineCadastre's layout, with the faults of real ones."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import pandas

from cloudtracks.simulate.lanes import HOURS, Ship
from cloudtracks.simulate.winds import degrees_of


def simulate_ais(rng: np.random.Generator, ships: Sequence[Ship], zero: datetime) -> pandas.DataFrame:
    """Reports about 8 minutes apart, in time order. `zero` is the time from which HOURS count.

    Half of the ships fall silent for up to 5 hours in a day. Of the reports, 1% jump by up to hundreds of
    kilometres, 1% say "not available" and 10% come twice. One ship in 20 shares its number with a ship
    elsewhere, and for one in 10 there is another that lies still, as in port.
    """
    frames = []
    for ship in ships:
        frames.append(_reports(rng, ship))
        if rng.random() < 0.05:
            shift = rng.uniform(4, 9) * rng.choice([-1, 1])
            frames.append(_reports(rng, ship).assign(LAT=lambda own, shift=shift: own["LAT"] + shift))
        if rng.random() < 0.1:
            still = Ship(ship.mmsi + 1, 52, ship.places[[-1] * len(HOURS)], None)
            frames.append(_reports(rng, still))
    reports = pandas.concat(frames, ignore_index=True)
    fate = rng.random(len(reports))
    jumping = fate < 0.01
    reports.loc[jumping, ["LAT", "LON"]] += rng.normal(0, 1, (jumping.sum(), 2))
    reports["LON"] = (reports["LON"] + 180) % 360 - 180
    reports.loc[fate > 0.99, ["LAT", "LON"]] = 91, 181
    reports = pandas.concat([reports, reports[rng.random(len(reports)) < 0.1]]).sort_values("BaseDateTime")
    seconds = (reports["BaseDateTime"].to_numpy() * 3600).astype("timedelta64[s]")
    times = np.datetime64(zero.replace(tzinfo=None), "s") + seconds
    return reports.assign(BaseDateTime=times.astype(str)).round(5).reset_index(drop=True)


def _reports(rng: np.random.Generator, ship: Ship) -> pandas.DataFrame:
    hours = np.sort(rng.uniform(HOURS[0], HOURS[-1], round(np.ptp(HOURS) * 7.5)))
    for start in rng.uniform(HOURS[0], HOURS[-1], rng.poisson(np.ptp(HOURS) / 24 * 0.7)):
        hours = hours[(hours < start) | (hours > start + rng.uniform(1, 5))]
    lon, lat = degrees_of(ship.at(hours)) + rng.normal(0, 2e-4, (2, len(hours)))
    columns = {"MMSI": ship.mmsi, "BaseDateTime": hours, "LAT": lat, "LON": lon}
    return pandas.DataFrame(columns | {"VesselType": ship.type_code, "Length": 100 + ship.mmsi % 250})
