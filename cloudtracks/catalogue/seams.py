"""Join the pieces of a track that crosses the seam between two granules."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa
import shapely
from pyarrow import compute

from cloudtracks import lines
from cloudtracks.catalogue.records import Row
from cloudtracks.catalogue.schemas import KINDS, PROFILED, TRACKS
from cloudtracks.catalogue.shapes import EARTH, middle_columns, parts_of, shape_columns
from cloudtracks.images import COLOURS
from cloudtracks.modis.geolocation import unit_vectors
from cloudtracks.modis.geometry import EARTH_RADIUS_KM, ROWS_PER_SCAN

_GRANULE = timedelta(minutes=5)
# How far from the seam a piece's last segment may lie.
_REACH_ROWS = 40
_LONGEST_GAP_KM = 70
# Both granules see a wide track that meets the seam at a shallow angle.
_LONGEST_OVERLAP_KM = 25
_SIDEWAYS_KM, _SIDEWAYS_PER_KM = 6, 0.2
_COS_SHARPEST_TURN = np.cos(np.radians(50))
_AVERAGED = (
    *("score", "width_km", "view_zenith_deg", "solar_zenith_deg", "glint_angle_deg"),
    *(f"{colour}_{place}" for colour in COLOURS for place in ("track", "beside")),
)

# An end is 2 x the piece's row, plus 1 for a tail. A chain lists the end by which it enters each piece.
type Chain = list[int]


def join_tracks(pieces: pa.Table, granules: pa.Table) -> pa.Table:
    """Whole tracks, in order of their ids. Both tables are of one platform.

    The result depends on the pieces alone, not on the order or the runs in which they were scanned.
    """
    pieces = pieces.select(PROFILED.names).cast(PROFILED).sort_by("track_id").combine_chunks()
    listed = granules.select(["granule_id", "time", "n_scans"]).to_pydict()
    starts = dict(zip(listed["granule_id"], listed["time"], strict=True))
    rows = {name: (n or 0) * ROWS_PER_SCAN for name, n in zip(starts, listed["n_scans"], strict=False)}
    chains = _chains(_links(pieces, starts, rows))
    if not chains:
        return pieces
    used = np.concatenate(chains) // 2
    parts = iter(pieces.take(used).to_pylist())
    whole = [_join([(next(parts), end % 2 == 1) for end in chain], starts, rows) for chain in chains]
    single = pieces.take(np.setdiff1d(np.arange(len(pieces)), used))
    return pa.concat_tables([single, pa.Table.from_pylist(whole, PROFILED)]).sort_by("track_id")


def open_at_start(tracks: pa.Table) -> np.ndarray:
    """Whether each track comes near enough to its granule's first scan to be joined to the one before."""
    owner, segments = flat_segments(tracks)
    own = compute.equal(segments["granule_id"], tracks["granule_id"].take(owner)).to_numpy()
    return np.isin(np.arange(len(tracks)), owner[own & (segments["pixel_y"].to_numpy() < _REACH_ROWS)])


def count_tracks(granules: pa.Table, tracks: pa.Table) -> pa.Table:
    """The ledger with whole tracks counted in place of pieces, each in its earliest granule."""
    owner = compute.index_in(tracks["granule_id"], granules["granule_id"]).fill_null(len(granules)).to_numpy()
    unscanned = granules["n_tracks"].is_null().to_numpy()
    for name, weights in (("n_tracks", None), ("track_km", tracks["length_km"].fill_null(0).to_numpy())):
        field, totals = granules.field(name), np.bincount(owner, weights, len(granules) + 1)[:-1]
        column = pa.array(totals, mask=unscanned).cast(field.type)
        granules = granules.set_column(granules.schema.get_field_index(name), field, column)
    return granules


def flat_segments(tracks: pa.Table) -> tuple[np.ndarray, pa.Table]:
    """The row of each segment's track, and the segments."""
    profiles = tracks["profile"].combine_chunks()
    counts = profiles.value_lengths().fill_null(0).to_numpy()
    return np.repeat(np.arange(len(tracks)), counts), pa.Table.from_struct_array(profiles.flatten())


def main_pattern(profile: list[Row]) -> str | None:
    """The kind that holds most of a track's length. Ground that was not mapped counts as one more."""
    lengths: dict[str | None, float] = dict.fromkeys((*KINDS, None), 0.0)
    for segment in profile:
        lengths[segment["pattern"]] += segment["length_km"]
    return max(lengths, key=lengths.__getitem__)


def _links(pieces: pa.Table, starts: dict[str, datetime], rows: dict[str, int]) -> Iterator[tuple[int, int]]:
    """Pairs of ends that could be joined, the best of each seam first."""
    owner, segments = flat_segments(pieces)
    profiled, first, count = np.unique(owner, return_index=True, return_counts=True)
    lon, lat, y = (segments[name].to_numpy() for name in ("lon", "lat", "pixel_y"))
    granule_ids = pieces["granule_id"].take(profiled).to_pylist()
    last_rows = np.array([rows[name] for name in granule_ids])

    places, outwards = np.zeros((2, 2 * len(pieces), 3))
    seams: dict[datetime, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    back = np.minimum(2, count - 1)
    ends = {"head": (first, first + back), "tail": (first + count - 1, first + count - 1 - back)}
    for side, (name, (outer, inner)) in enumerate(ends.items()):
        end = 2 * profiled + side
        places[end] = unit_vectors(*(pieces[f"{name}_{a}"].to_numpy()[profiled] for a in ("lon", "lat"))).T
        outwards[end] = lines.unit(places[end] - unit_vectors(lon[inner], lat[inner]).T)
        for index in np.flatnonzero(y[outer] > last_rows - _REACH_ROWS):
            seams[starts[granule_ids[index]] + _GRANULE][0].append(end[index])
        for index in np.flatnonzero(y[outer] < _REACH_ROWS):
            seams[starts[granule_ids[index]]][1].append(end[index])

    for _, (before, after) in sorted(seams.items()):
        if before and after:
            gap = (places[after] - places[before][:, None]) * EARTH_RADIUS_KM
            course = lines.unit((outwards[before][:, None] - outwards[after]).reshape(-1, 3))
            ahead = np.einsum("ijk,ijk->ij", gap, course.reshape(gap.shape))
            sideways = np.sqrt(np.maximum((gap**2).sum(axis=2) - ahead**2, 0))
            straight = -outwards[before] @ outwards[after].T
            possible = (straight > _COS_SHARPEST_TURN) & (ahead > -_LONGEST_OVERLAP_KM)
            possible &= (ahead < _LONGEST_GAP_KM) & (sideways < _SIDEWAYS_KM + _SIDEWAYS_PER_KM * abs(ahead))
            cost = sideways + 0.1 * abs(ahead) + 30 * (1 - straight)
            for one, other in np.argwhere(possible)[np.argsort(cost[possible], kind="stable")]:
                yield before[one], after[other]


def _chains(links: Iterator[tuple[int, int]]) -> list[Chain]:
    """Use each end once, and close no loop."""
    partner: dict[int, int] = {}

    def walk(entry: int) -> Chain:
        chain = [entry]
        while chain[-1] ^ 1 in partner:
            chain.append(partner[chain[-1] ^ 1])
        return chain

    for one, other in links:
        if one not in partner and other not in partner and walk(one)[-1] ^ 1 != other:
            partner[one], partner[other] = other, one
    chains = (walk(end ^ 1) for end in sorted(partner) if end ^ 1 not in partner)
    return [chain for chain in chains if chain[0] < chain[-1]]


def _join(chain: list[tuple[Row, bool]], starts: dict[str, datetime], rows: dict[str, int]) -> Row:
    """`chain` has each piece, and whether it runs backwards."""
    # Only an outer end can be the ship's.
    (first, first_back), (last, last_back) = chain[0], chain[-1]
    evidence = int(first["head_known"] and not first_back) - int(last["head_known"] and last_back)
    if (evidence or sum(piece["length_km"] * (1 - 2 * back) for piece, back in chain)) < 0:
        chain = [(piece, not back) for piece, back in reversed(chain)]
    pieces = [piece for piece, _ in chain]
    granule_ids = sorted({piece["granule_id"] for piece in pieces})

    grounds: list[np.ndarray] = []
    pixels: list[np.ndarray] = []
    profile: list[Row] = []
    stops: list[str] = []
    for piece, back in chain:
        step = -1 if back else 1
        above = sum(rows[name] for name in granule_ids if name < piece["granule_id"])
        ground = [part[::step] for part in parts_of(shapely.from_wkb(piece["geometry"]))[::step]]
        image = [part[::step] for part in parts_of(shapely.from_wkt(piece["pixels_wkt"]))[::step]]
        image = [part + np.array([0, above]) for part in image]
        stops += [piece["head_stop"], piece["tail_stop"]][::step]
        # A bridge is drawn only over the few rows where the detector stops short of each edge.
        if profile and stops[-3:-1] == ["seam", "seam"] and _lies_ahead(pixels[-1], image[0]):
            profile[-1]["length_km"] += EARTH.inv(*grounds[-1][-1], *ground[0][0])[2] / 1000
            ground[0], image[0] = np.vstack([grounds.pop(), ground[0]]), np.vstack([pixels.pop(), image[0]])
        grounds, pixels, profile = grounds + ground, pixels + image, profile + piece["profile"][::step]

    length = 0.0
    for segment in profile:
        segment["from_head_km"] = length + segment["length_km"] / 2
        length += segment["length_km"]
    middle = min(profile, key=lambda segment: abs(segment["from_head_km"] - length / 2))
    holder = next(piece for piece in pieces if middle["segment_id"].startswith(f"{piece['track_id']}."))
    if not evidence:
        stops = ["faded" if stop == "ship" else stop for stop in stops]
    return {
        **{name: holder[name] for name in TRACKS.names},
        **{name: _mean(pieces, name) for name in _AVERAGED},
        **shape_columns(grounds, pixels),
        **middle_columns(starts[middle["granule_id"]], middle["lon"], middle["lat"], middle["pixel_y"]),
        "track_id": min(piece["track_id"] for piece in pieces),
        "granule_id": granule_ids[0],
        "piece_ids": " ".join(piece["track_id"] for piece in pieces),
        "length_km": length,
        "n_crossings": sum(piece["n_crossings"] for piece in pieces),
        "coast_km": min(piece["coast_km"] for piece in pieces),
        "head_known": bool(evidence),
        "head_stop": stops[0],
        "tail_stop": stops[-1],
        "pattern": main_pattern(profile),
        "profile": profile,
    }


def _lies_ahead(before: np.ndarray, after: np.ndarray) -> bool:
    return bool((after[0] - before[-1]) @ (before[-1] - before[max(-4, -len(before))]) >= 0)


def _mean(pieces: list[Row], name: str) -> float | None:
    known = [piece for piece in pieces if piece[name] is not None]
    total = sum(piece["length_km"] for piece in known)
    return sum(piece[name] * piece["length_km"] for piece in known) / total if total else None
