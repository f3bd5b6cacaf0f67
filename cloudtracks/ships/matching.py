"""Match one overpass's tracks with ships, and give its rows of ships, ages and passages."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from cloudtracks.catalogue.records import Row
from cloudtracks.ships.courses import Fleet
from cloudtracks.ships.fit import Fit, Plumes
from cloudtracks.ships.ground import apart_km, on_globe, wrapped
from cloudtracks.ships.pairing import are_apart, pair_off
from cloudtracks.ships.schemas import AGES_H, STEP_H
from cloudtracks.ships.sightings import Cover, Track
from cloudtracks.ships.tables import Rows
from cloudtracks.ships.wind_error import WindError
from cloudtracks.ships.winds import Winds

LEAST_MARGIN = 1.0
WINDS_NEEDED_H = 6

_SURE = 2
# The exhaust over which a ship is judged to have had its chance of a visible track.
_YOUNG = AGES_H <= 4


@dataclass(frozen=True)
class Verdict:
    """`fit` is a track's best, if it has any. It stands if there is no `reason` against it."""

    reason: str | None
    fit: Fit | None = None
    margin: float = np.nan


def judge(tracks: list[Track], fleet: Fleet, odds: float | None = None) -> tuple[list[Verdict], float]:
    """Each track's verdict, and the log odds that a track's ship is in the fleet, unless they are given.

    The surest pairs of a first round show the wind's error, which sharpens the second.
    """
    plumes = Plumes(fleet)
    near = [plumes.near(track) for track in tracks]
    fits = [
        fit for index, own in enumerate(near) for fit in plumes.fit(index, tracks[index], *own, WindError())
    ]
    sure = (
        own.fit for own in _choose(len(tracks), fits, fleet, _odds(len(tracks), fits)) if own.margin > _SURE
    )
    error = WindError([clue for fit in sure if fit for clue in fit.clues])
    ships = defaultdict(list)
    for fit in fits:
        ships[fit.track].append(fit.ship)
    fits = [
        fit
        for index, own in ships.items()
        for fit in plumes.fit(index, tracks[index], np.array(own), near[index][1], error)
    ]
    odds = _odds(len(tracks), fits) if odds is None else odds
    return _choose(len(tracks), fits, fleet, odds), odds


def _odds(count: int, fits: list[Fit]) -> float:
    """The likeliest, by expectation and maximisation. Where AIS lacks most ships, a fit must be better."""
    evidence = np.bincount([fit.track for fit in fits], np.exp([fit.score for fit in fits]), count)
    share = 0.5
    for _ in range(30):
        share = ((share * evidence / (share * evidence + 1 - share)).sum() + 0.5) / (count + 1)
    return float(np.log(share / (1 - share)))


def _choose(count: int, fits: list[Fit], fleet: Fleet, odds: float) -> list[Verdict]:
    verdicts = [Verdict("no_plume")] * count
    if not (fits := [fit for fit in fits if fit.score + odds > 0]):
        return verdicts
    rows, scores = np.array([fit.track for fit in fits]), np.array([fit.score + odds for fit in fits])
    ships = np.unique(fleet.mmsi[[fit.ship for fit in fits]], return_inverse=True)[1]
    spans = np.array([(np.nanmin(fit.ages_h), np.nanmax(fit.ages_h)) for fit in fits])
    margins = pair_off(rows, ships, scores, spans)
    holder = np.full(ships.max() + 1, -1)
    holder[ships[np.isfinite(margins)]] = np.flatnonzero(np.isfinite(margins))
    # A track that may be a further stretch of a plume that is taken must not fall to the next best ship.
    further = (holder[ships] >= 0) & (rows[holder[ships]] != rows) & are_apart(spans, spans[holder[ships]])
    for track in np.unique(rows):
        own = np.flatnonzero(rows == track)
        best = own[scores[own].argmax()]
        verdicts[track] = Verdict("ship_taken" if further[best] else "doubtful", fits[best])
        for pair in own[np.isfinite(margins[own])]:
            margin = min(margins[pair], scores[pair] - scores[own[further[own]]].max(initial=0))
            if margin >= LEAST_MARGIN:
                verdicts[track] = Verdict(None, fits[pair], margin)
    return verdicts


def match(tracks: list[Track], cover: Cover, winds: Winds, fleet: Fleet | None, others: Fleet | None) -> Rows:
    """`others` are the ships of another day, with their exhaust in this day's wind."""
    rows: Rows = defaultdict(list)
    lacking = [_lack_of_winds(track, winds) for track in tracks]
    covered = [track for track, reason in zip(tracks, lacking, strict=True) if not reason]
    verdicts, odds = judge(covered, fleet) if fleet else ([Verdict("no_ais")] * len(covered), 0)
    found, by_chance = iter(verdicts), iter(judge(covered, others, odds)[0] if others else ())
    outcomes: dict[int, Row] = {}
    for track, reason in zip(tracks, lacking, strict=True):
        verdict = Verdict(reason) if reason else next(found)
        row = {"track_id": track.row["track_id"], "time": track.row["time"], "reason": verdict.reason}
        if not reason:
            wind = winds.at(np.array([track.middle]), np.array([track.seconds]))[0]
            row |= {"wind_east_ms": wind.real, "wind_north_ms": wind.imag}
            row["chance_match"] = next(by_chance).reason is None if others else None
        if fleet and (fit := verdict.fit):
            if verdict.reason:
                outcomes.setdefault(fit.ship, {"outcome": "doubtful", "score": track.row["score"]})
            else:
                outcomes[fit.ship] = {
                    "outcome": "track",
                    "track_id": row["track_id"],
                    "score": track.row["score"],
                }
                row |= _matched(track, fit, fleet) | {"margin": verdict.margin}
                rows["ages"] += _ages(track, fit)
        rows["ships"].append(row)
    if fleet:
        rows["passages"] = [
            row | outcomes.get(ship, {}) for ship, row in _passages(fleet, cover, winds).items()
        ]
    return rows


def _lack_of_winds(track: Track, winds: Winds) -> str | None:
    seconds = track.seconds - 3600 * np.arange(0, WINDS_NEEDED_H + 0.1, STEP_H)
    if (winds.times.index(seconds) < 0).any():
        return "outside_wind_times"
    places = np.repeat([track.places[0], track.middle, track.places[-1]], len(seconds))
    return "outside_wind_area" if np.isnan(winds.at(places, np.tile(seconds, 3))).any() else None


def _matched(track: Track, fit: Fit, fleet: Fleet) -> Row:
    youngest = fit.shares[np.nanargmin(fit.ages_h), None]
    head = on_globe(track.at(youngest * track.along_km[-1]))[0]
    row: Row = {"mmsi": int(fleet.mmsi[fit.ship])}
    for name, places in (("course", fleet.courses[fit.ship]), ("plume", fleet.plumes[fit.ship])):
        row |= {
            f"{name}_lon": wrapped(places.real),
            f"{name}_lat": np.where(np.isnan(places), np.nan, places.imag),
        }
    row |= {"ship_type": fleet.types[fit.ship], "distance_km": fit.distance_km}
    return row | {"head_lon": head.real, "head_lat": head.imag, "head_age_h": or_null(np.nanmin(fit.ages_h))}


def _ages(track: Track, fit: Fit) -> list[Row]:
    ages = fit.ages_at(track.along_km[1:-1] / track.along_km[-1])
    return [
        {"segment_id": name, "track_id": track.row["track_id"], "age_h": or_null(age)}
        for name, age in zip(track.segments["segment_id"], ages, strict=True)
    ]


def _passages(fleet: Fleet, cover: Cover, winds: Winds) -> dict[int, Row]:
    """The ships whose young exhaust was all seen. The rule is the same with a track and without."""
    whole = np.isfinite(fleet.plumes[:, _YOUNG]).all(axis=1)
    # Where a track would have gone unmatched for lack of winds, a ship has not been seen to leave none.
    for age in AGES_H[AGES_H <= WINDS_NEEDED_H]:
        for places in (fleet.plumes[:, 0], fleet.plumes[:, _YOUNG][:, -1]):
            whole &= np.isfinite(winds.at(places, fleet.seconds - 3600 * age))
    ships = np.flatnonzero(whole)
    courses, plumes = fleet.courses[whole], fleet.plumes[whole]
    beneath, hour = cover.beneath(plumes[:, _YOUNG]), round(1 / STEP_H)
    columns = {
        "lon": courses[:, 0].real,
        "lat": courses[:, 0].imag,
        "ship_length_m": fleet.lengths_m[whole],
        "speed_ms": apart_km(courses[:, 0], courses[:, hour]) / 3.6,
        "relative_wind_ms": apart_km(plumes[:, 0], plumes[:, hour]) / 3.6,
        "low_cloud_share": beneath["low_cloud_share"].mean(axis=1),
    }
    return {
        int(ship): {name: or_null(values[index]) for name, values in columns.items()}
        | {"mmsi": int(fleet.mmsi[ship]), "time": datetime.fromtimestamp(round(fleet.seconds[ship]), UTC)}
        | {"ship_type": fleet.types[ship], "view_class": int(beneath["view_class"][index].max())}
        | {"outcome": "none"}
        for index, ship in enumerate(ships)
        if np.isfinite(columns["low_cloud_share"][index])
    }


def or_null(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
