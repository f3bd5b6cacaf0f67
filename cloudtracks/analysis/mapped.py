"""The ground that was mapped for cloud patterns: its sums, and how much of it is where labels were made."""

from collections.abc import Sequence
from datetime import timedelta

import geopandas
import numpy as np
import pyarrow as pa
import shapely
import xarray

from cloudtracks.analysis.basis import Basis, warn
from cloudtracks.analysis.reading import read_places, region_reader
from cloudtracks.analysis.selection import Selection
from cloudtracks.analysis.strata import Columns
from cloudtracks.catalogue.layout import Month, update_command
from cloudtracks.catalogue.schemas import KINDS
from cloudtracks.catalogue.sums import PLACE_DEGREES
from cloudtracks.errors import CloudtracksError
from cloudtracks.regions import LABELLED_REGIONS, Region

# The mapped area that lies in the labelled regions, and the part of that in their labelled months.
LABELLED = ("labelled_km2", "labelled_season_km2")
# A share this large is all of it, but for rounding.
WHOLLY = 0.9999
WHOLE_MONTHS = "Rates by pattern are kept by the month: give whole months to `--start` and `--end`."


def has_patterns(selection: Selection) -> bool:
    return bool(selection.description.patterns and selection.months("pattern_sums"))


def in_whole_months(selection: Selection) -> bool:
    edges = selection.start, selection.end and selection.end + timedelta(1)
    return all(day.day == 1 for day in edges if day)


def mapped_ground(selection: Selection, quiet: bool = False) -> Basis:
    """A basis on only the granules that were mapped. Its warnings are logged as `Basis.of` does."""
    if isinstance(selection, Basis) and selection.mapped:
        return selection
    selection.need_patterns()
    basis = selection if isinstance(selection, Basis) else Basis(selection.changed(pattern=None))
    granules = basis.granules()
    counted = granules["inside"].to_numpy() & granules["summed"].to_numpy()
    granules = granules.filter(counted & (granules["method"].to_numpy() == basis.method))
    km2, warnings = granules["mapped_km2"].to_numpy(), list(basis.warnings)
    if (sought := np.count_nonzero(~np.isnan(km2))) < len(km2):
        warnings.append(
            f"Only {sought:,} of these {len(km2):,} granules are mapped for patterns, and only they count. "
            f"{update_command(basis.folder)} maps the others that are in the store."
        )
    if unmappable := np.count_nonzero(km2 == 0):
        warnings.append(
            f"Left out: {unmappable:,} of these {len(km2):,} granules, with no ocean that can be mapped. "
            "Patterns are mapped only within 70° of the equator."
        )
    if not quiet and basis is not selection:
        warn(warnings)
    days = granules["time"].cast(pa.date32()).to_numpy()[km2 > 0]
    return basis.changed(mapped=True, pattern=selection.pattern, days=days, warnings=warnings)


def read_kinds(ground: Basis, region: Region, amounts: Sequence[str]) -> xarray.Dataset:
    """As `read_mapped`, with a last axis for the selected `pattern`, or for each of KINDS."""
    if not in_whole_months(ground):
        raise CloudtracksError(WHOLE_MONTHS)
    kinds = [ground.pattern] if ground.pattern else list(KINDS)
    return read_mapped(ground, region, amounts, kinds=kinds)


def read_mapped(
    ground: Basis,
    region: Region,
    amounts: Sequence[str],
    degrees: int = PLACE_DEGREES,
    kinds: Sequence[str] = (),
) -> xarray.Dataset:
    """As `read_strata`, with LABELLED too."""
    names = [*amounts, *LABELLED]
    overlaps = [region.geometry.intersection(shapely.box(*own.box)) for own in LABELLED_REGIONS.values()]
    labelled = Region("labelled", shapely.union_all([part for part in overlaps if part.area]))

    whole = region_reader(ground, region, amounts, degrees, kinds)
    inside = region_reader(ground, labelled, ["mapped_km2"], degrees, kinds)

    def read(month: Month) -> Columns:
        tables = [whole(month)]
        if not labelled.geometry.is_empty:
            rows = inside(month)
            km2 = rows.pop("mapped_km2")
            in_season = km2 * _in_season(rows["west"], rows["south"], degrees, month.first.month)
            tables.append(rows | dict(zip(LABELLED, (km2, in_season), strict=True)))
        return _one_table(tables, names)

    return read_places([ground], names, lambda _: read, kinds=kinds)[0]


def _in_season(west: np.ndarray, south: np.ndarray, degrees: int, month: int) -> np.ndarray:
    """Which cells reach into a region that was labelled in this calendar month. None reaches into two."""
    found = np.zeros(len(west), bool)
    for (left, bottom, right, top), months in LABELLED_REGIONS.values():
        if month in months:
            found |= (west > left - degrees) & (west < right) & (south > bottom - degrees) & (south < top)
    return found


def _one_table(tables: Sequence[Columns], amounts: Sequence[str]) -> Columns:
    """An amount that a table lacks is zero in its rows."""
    full = [dict.fromkeys(amounts, np.zeros(len(rows["week"]), np.float32)) | rows for rows in tables]
    return {name: np.concatenate([rows[name] for rows in full]) for name in full[0]}


def with_labelled_shares(frame: geopandas.GeoDataFrame, area: str) -> geopandas.GeoDataFrame:
    """Turn the columns LABELLED into shares of the `area`, and mark the rows that are not wholly in them."""
    shares = {name: name.replace("km2", "share") for name in LABELLED}
    frame = frame.rename(columns=shares)
    for name in shares.values():
        share = frame[name] / frame[area]
        frame[name] = share.mask(share >= WHOLLY, 1)
    in_season = frame["labelled_season_share"]
    outside = (in_season < 1).astype("boolean").where(in_season.notna())
    frame.insert(frame.columns.get_loc("labelled_season_share") + 1, "extrapolated", outside)
    return frame
