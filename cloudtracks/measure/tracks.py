"""From lines in a scene to a granule's record. All its tracks are measured together, as arrays."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from cloudtracks import lines
from cloudtracks.catalogue.records import Record, Row
from cloudtracks.catalogue.shapes import EARTH, as_line, middle_columns, shape_columns
from cloudtracks.composites.channels import MIN_KELVIN
from cloudtracks.composites.scene import Flag, Scene
from cloudtracks.measure.exposure import Stretches, find_stretches, measure_exposure
from cloudtracks.measure.sections import POINTS_PER_SEGMENT, SEGMENT_KM, measure_sections
from cloudtracks.modis.geolocation import Swath
from cloudtracks.ocean import coast_km
from cloudtracks.regions import split_polygon

# A detector's line stops a few pixels short of whatever cuts it.
_BEYOND_PX = np.arange(0, 15)
# A line that meets the edge at a shallow angle ends beside it.
_BESIDE_EDGE_PX = 4

_CENTRES = slice(POINTS_PER_SEGMENT // 2, None, POINTS_PER_SEGMENT)


def footprint(swath: Swath) -> shapely.Geometry:
    return split_polygon(*swath.outline())


def measure_scene(
    scene: Scene,
    tracks: list[list[lines.Line]],
    model_id: str,
    outline: shapely.Geometry | None = None,
    candidates: Sequence[list[lines.Line]] = (),
    stretches: Stretches | None = None,
) -> Record:
    """Each track is a list of its parts. The caller may have the footprint `outline` and the `stretches`.

    `candidates` fell short of the threshold. They are numbered after the tracks, and change none of them.
    """
    shared = {"model_id": model_id, "simulated": scene.simulated}
    rows = [row | shared for row in measure_tracks(scene, tracks)]
    weaker = [row | shared for row in measure_tracks(scene, candidates, tracks)]
    exposure = measure_exposure(stretches or find_stretches(scene))
    record = Record.of(
        scene.name,
        "ok",
        outline or footprint(scene.swath),
        method=scene.method,
        n_faulty_scans=scene.faulty_scans,
        n_tracks=len(rows),
        track_km=sum(row["length_km"] for row in rows),
        n_scans=scene.swath.scans,
        **{
            area: float(exposure[area].to_numpy().sum(dtype=float)) for area in ("ocean_km2", "low_cloud_km2")
        },
        **shared,
    )
    return replace(record, tracks=rows, exposure=exposure, candidates=weaker)


def measure_tracks(
    scene: Scene, tracks: Sequence[list[lines.Line]], others: Sequence[list[lines.Line]] = ()
) -> list[Row]:
    """`others` are the scene's tracks that have their rows already."""
    if not tracks:
        return []
    # Numbered from the top of the image, which rounding on another processor is least likely to change.
    tracks = sorted(tracks, key=lambda parts: parts[0].points.mean(axis=0)[::-1].tolist())
    swath, name = scene.swath, scene.name
    parts = [part.points for track in tracks for part in track]
    first_parts = np.cumsum([0, *map(len, tracks)])
    located = np.round(np.column_stack(swath.lon_lat_at(*np.concatenate(parts).T)), 4)
    grounds = np.split(located, np.cumsum([len(part) for part in parts])[:-1])
    sampled = [_sample(part, ground) for part, ground in zip(parts, grounds, strict=True)]
    points, tangents, lengths = (np.concatenate(column) for column in zip(*sampled, strict=True))
    counts = np.add.reduceat([len(part[2]) for part in sampled], first_parts[:-1])
    firsts = np.cumsum([0, *counts])
    first_points = firsts * POINTS_PER_SEGMENT

    lon, lat = swath.lon_lat_at(*points.T)
    along = np.cumsum(np.repeat(lengths / POINTS_PER_SEGMENT, POINTS_PER_SEGMENT))
    ends_km = np.append(0, np.cumsum(lengths))[firsts]
    middles = np.searchsorted(along, (ends_km[:-1] + ends_km[1:]) / 2)
    angles = swath.angles_at(*points.T)
    every = parts + [part.points for track in others for part in track]
    columns, profile = measure_sections(scene, points, tangents, counts, every)
    for angle, degrees in angles.items():
        seen = np.isfinite(degrees)
        total, count = (
            np.add.reduceat(part, first_points[:-1]) for part in (np.nan_to_num(degrees), seen * 1)
        )
        columns[angle] = degrees[middles] if "azimuth" in angle else total / np.where(count, count, np.nan)
    columns["length_km"] = np.diff(ends_km)
    columns["coast_km"] = np.minimum.reduceat(coast_km(lon, lat), first_points[:-1])
    columns["n_crossings"], profile["crossing"] = _crossings([*tracks, *others], points[_CENTRES], firsts)
    profile |= {
        "from_head_km": np.cumsum(lengths) - lengths / 2 - np.repeat(ends_km[:-1], counts),
        "length_km": lengths,
        "lon": lon[_CENTRES],
        "lat": lat[_CENTRES],
        "pixel_x": points[_CENTRES, 0],
        "pixel_y": points[_CENTRES, 1],
        "view_zenith_deg": angles["view_zenith_deg"][_CENTRES],
    }

    known = np.array([track[0].head_known for track in tracks], bool)
    heads, tails = (np.array([track[end].points[end] for track in tracks]) for end in (0, -1))
    columns["head_known"] = known
    columns["head_stop"] = np.array(_why_stopped(scene, heads, -tangents[first_points[:-1]], known))
    columns["tail_stop"] = np.array(_why_stopped(scene, tails, tangents[first_points[1:] - 1], known & False))

    rows, segments = _rows(columns), _rows(profile)
    for index, (row, track, middle) in enumerate(zip(rows, tracks, middles, strict=True)):
        track_id = f"{name.granule_id}.{len(others) + index + 1:03d}"
        own = slice(*first_parts[index : index + 2])
        row |= {"track_id": track_id, "piece_ids": track_id, "score": track[0].score}
        row |= {"granule_id": name.granule_id, "platform": name.platform}
        row |= shape_columns(grounds[own], parts[own])
        row |= middle_columns(name.start, float(lon[middle]), float(lat[middle]), points[middle, 1])
        row["profile"] = [
            segment | {"segment_id": f"{track_id}.{number:03d}", "granule_id": name.granule_id}
            for number, segment in enumerate(segments[firsts[index] : firsts[index + 1]], 1)
        ]
    return rows


def _sample(pixels: np.ndarray, ground: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut a part into segments of equal length: its sample points, their tangents, and the lengths."""
    along = np.append(0, np.cumsum(EARTH.line_lengths(*ground.T))) / 1000
    count = max(1, round(along[-1] / SEGMENT_KM))
    wanted = (np.arange(count * POINTS_PER_SEGMENT) + 0.5) * along[-1] / (count * POINTS_PER_SEGMENT)
    points = np.column_stack([np.interp(wanted, along, axis) for axis in pixels.T])
    return points, lines.tangents(points), np.full(count, along[-1] / count)


def _crossings(
    tracks: list[list[lines.Line]], centres: np.ndarray, firsts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """How often each track that has segments is crossed, and whether each segment is."""
    shapes = np.array([as_line([shapely.linestrings(part.points) for part in track]) for track in tracks])
    counts, crossed = np.zeros(len(firsts) - 1, int), np.zeros(len(centres), bool)
    for own, other in shapely.STRtree(shapes).query(shapes[: len(counts)], "intersects").T:
        if own != other:
            places = shapely.centroid(shapely.get_parts(shapes[own].intersection(shapes[other])))
            offsets = centres[firsts[own] : firsts[own + 1], None] - shapely.get_coordinates(places)
            # Two lines can weave where they meet, which is still one crossing.
            nearest = np.unique(np.linalg.norm(offsets, axis=2).argmin(axis=0))
            counts[own] += 1 + (np.diff(nearest) > 1).sum()
            crossed[firsts[own] + nearest] = True
    return counts, crossed


def _why_stopped(scene: Scene, ends: np.ndarray, outwards: np.ndarray, at_ship: np.ndarray) -> list[str]:
    """One of schemas.STOPS for each (x, y) end, given the unit direction in which it points."""
    rows, columns = scene.flags.shape
    x, y = np.rint(ends.T[..., None] + outwards.T[..., None] * _BEYOND_PX).astype(int)
    pixels = y.clip(0, rows - 1), x.clip(0, columns - 1)
    flags = scene.flags[pixels]

    def has(flag: Flag) -> np.ndarray:
        return flags & np.uint8(flag) > 0

    def leaves(index: np.ndarray, size: int) -> np.ndarray:
        return (np.minimum(index, size - 1 - index) < np.where(_BEYOND_PX, 0, _BESIDE_EDGE_PX)).any(axis=1)

    cold = np.zeros(flags.shape, bool)
    if (blue := scene.channels[-1]).units == "K":
        cold = blue.levels[pixels] * blue.scale + blue.offset <= MIN_KELVIN
    not_low = ~has(Flag.LOW_CLOUD) & ~has(Flag.BAD)
    hidden = not_low.mean(axis=1) > 0.5
    # A lost scan has no position, so it is not ocean either: gaps come before land.
    causes = {
        "bad_data": has(Flag.GAP).any(axis=1),
        "land": (~has(Flag.OCEAN)).any(axis=1),
        "low_sun": (~has(Flag.VALID)).any(axis=1),
        "seam": leaves(y, rows),
        "swath_side": leaves(x, columns),
        "high_cloud": hidden & (2 * (not_low & cold).sum(axis=1) > not_low.sum(axis=1)),
        "clear_sky": hidden,
        "ship": at_ship,
    }
    return np.select(list(causes.values()), list(causes), "faded").tolist()


def _rows(columns: dict[str, np.ndarray]) -> list[Row]:
    """NaN becomes None, which is stored as null."""
    lists = ([None if value != value else value for value in column.tolist()] for column in columns.values())
    return [dict(zip(columns, values, strict=True)) for values in zip(*lists, strict=True)]
