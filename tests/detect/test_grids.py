"""Properties of the grids, on random pictures and on ground that is seen through the scan geometry."""

import cv2
import numpy as np
import pytest

from cloudtracks.detect.grids import (
    MOST_SWATH_ROWS,
    GroundGrid,
    MapLayout,
    PixelGrid,
    SwathLayout,
    layout_of,
)
from cloudtracks.detect.tracer.maps import SIDE_MULTIPLE
from cloudtracks.errors import CloudtracksError
from cloudtracks.images import read_image
from cloudtracks.modis.geometry import COLUMNS, across_km
from cloudtracks.simulate.window import Window
from tests import oregon

SEEDS = range(8)


def random_case(seed):
    """A generator, and a shape, a layout and a spacing. Even seeds give swaths of whole scans."""
    rng = np.random.default_rng(seed)
    km = rng.uniform(0.8, 3)
    if seed % 2:
        return rng, tuple(rng.integers(40, 300, 2)), MapLayout(*rng.uniform(0.25, 3, 2)), km
    return rng, (10 * rng.integers(3, 20), COLUMNS), SwathLayout(), km


def texture(rng, shape):
    field = cv2.GaussianBlur(rng.standard_normal(shape, np.float32), (0, 0), 2.5)
    return (128 + 35 * field / field.std()).clip(1, 255)


def coloured(field):
    return np.dstack([np.rint(field).astype(np.uint8)] * 3)


@pytest.fixture(scope="module")
def granule():
    """204 scans."""
    window = Window(2040)
    return coloured(window.observe(texture(np.random.default_rng(0), window.ground_shape)))


@pytest.mark.parametrize("seed", SEEDS)
def test_points_come_back_from_a_grid(seed):
    rng, shape, layout, km = random_case(seed)
    points = rng.uniform(-0.5, np.array(shape[::-1]) - 0.5, (200, 2))
    for grid in (GroundGrid(shape, layout, km), PixelGrid(km)):
        assert grid.to_pixels(grid.to_grid(points)) == pytest.approx(points, abs=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_grid_has_cells_of_its_size_and_a_black_margin_that_fits_the_network(seed):
    _, shape, layout, km = random_case(seed)
    cells = (grid := GroundGrid(shape, layout, km)).resample(np.full((*shape, 3), 200, np.uint8))
    assert cells.shape[0] % SIDE_MULTIPLE == cells.shape[1] % SIDE_MULTIPLE == 0
    inner = cells[grid.picture]
    assert (inner == 200).all() and np.count_nonzero(cells) == inner.size < cells.size
    if isinstance(layout, SwathLayout):
        extent = shape[0], 2 * across_km(COLUMNS - 0.5)
    else:
        extent = shape[0] * layout.height_km, shape[1] * layout.width_km
    assert inner.shape[:2] == pytest.approx(np.divide(extent, km), abs=1)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_cell_shows_the_pixel_that_it_maps_to(seed):
    _, shape, layout, km = random_case(seed)
    grid = GroundGrid(shape, SwathLayout(None) if isinstance(layout, SwathLayout) else layout, km)
    ramps = np.dstack(np.indices(shape, np.float32)[::-1])
    rows, columns = (np.arange(side.start + 4, side.stop - 4) for side in grid.picture)
    cells = np.dstack(np.meshgrid(columns, rows)).reshape(-1, 2)
    shown = grid.resample(ramps)[cells[:, 1], cells[:, 0]]
    errors = abs(shown - grid.to_pixels(cells.astype(float)))
    # The blur is one-sided in the few columns where it begins.
    assert np.quantile(errors, 0.99) < 0.15 and errors.max() < 2 / 3


@pytest.mark.parametrize("seed", SEEDS)
def test_a_mirrored_picture_gives_the_mirrored_grid(seed):
    rng, shape, layout, km = random_case(seed)
    grid, image = GroundGrid(shape, layout, km), coloured(texture(rng, shape))
    cells = grid.resample(image)
    # A row of cells that lies just between two scans may be read from either.
    rows = grid.to_pixels(np.column_stack([np.full(len(cells), 9.0), np.arange(len(cells))]))[:, 1]
    decided = (abs((rows + 5.5) % 10 - 5) > 1e-6) | isinstance(layout, MapLayout)
    for axes in (0, 1, (0, 1)):
        mirrored = np.flip(grid.resample(np.flip(image, axes).copy()), axes)
        assert cv2.absdiff(mirrored[decided], cells[decided]).max() <= 2


@pytest.mark.parametrize("rows", [1015, 2030, 2040])
@pytest.mark.parametrize("km", [1, 1.5, 2])
def test_a_turned_swath_gives_the_turned_grid(granule, rows, km):
    upright, turned = (
        GroundGrid(image.shape, layout_of(image), km).resample(image)
        for image in (granule[:rows], granule[:rows][::-1, ::-1].copy())
    )
    # A cell that lies just between two scans may be read from either.
    assert np.mean(cv2.absdiff(upright, turned[::-1, ::-1].copy()) > 2) < 0.005


@pytest.mark.parametrize("km", [1, 1.5])
@pytest.mark.parametrize(("first_row", "side"), [(0, 1), (3, -1)])
def test_a_straight_line_at_the_swath_edge_comes_out_straight(km, first_row, side):
    window = Window(160, first_row=first_row)
    along, across = np.indices(window.ground_shape) + window.origin_km[::-1, None, None]
    offset = along - 80 - 0.5 * (side * across - 1060)
    image = window.observe(np.exp(-((offset / 3) ** 2) / 2).astype(np.float32))

    def error_km(layout):
        cells = (grid := GroundGrid(image.shape, layout, km)).resample(image)
        columns = np.arange(grid.picture[1].start, grid.picture[1].stop)[::side][-round(200 / km) : -4]
        weights = np.maximum(cells[:, columns] - 0.1, 0)
        middles = np.arange(len(cells)) @ weights / weights.sum(axis=0)
        x, y = grid.to_pixels(np.column_stack([columns, middles])).T
        return abs(y + first_row - 80 - 0.5 * (side * across_km(x) - 1060)).max()

    assert error_km(SwathLayout(-first_row % 10)) < 0.1 < error_km(SwathLayout(None)) / 4


@pytest.mark.parametrize(("first", "last"), [(0, 2030), (0, 1015), (1015, 2030), (333, 700), (7, 207)])
def test_the_scans_are_found_in_any_part_either_way_up(granule, first, last):
    part = granule[first:last]
    assert layout_of(part) == layout_of(part[:, ::-1].copy()) == SwathLayout(-first % 10)
    assert layout_of(part[::-1, ::-1].copy()) == SwathLayout(last % 10)


@pytest.mark.parametrize("rows", [slice(0, 2030), slice(0, 1015), slice(1015, 2030)])
def test_the_scans_are_found_in_204_resized_to_2030_rows(granule, rows):
    part = cv2.resize(granule, (COLUMNS, 2030))[rows]
    layout, true = layout_of(part), np.arange(205) * 2030 / 204 - rows.start
    turns = (true[(true >= 0) & (true <= len(part))] - layout.scan_start) / layout.scan_rows
    assert abs(turns - np.rint(turns)).max() * layout.scan_rows < 0.5


def spoilt(image, fault):
    image = image.copy()
    if fault == "stripes":
        image[3::10] = cv2.add(image[3::10], (12, 12, 12, 0))
    elif fault == "dead detector":
        image[6::10] = 0
    else:
        image[500:510] = 0
    return image


@pytest.mark.parametrize("fault", ["stripes", "dead detector", "lost scan"])
def test_faults_do_not_move_the_scans(granule, fault):
    assert layout_of(spoilt(granule[:1015], fault)) == SwathLayout(0)


@pytest.mark.parametrize("fault", ["stripes", "dead detector", "lost scan"])
def test_faults_are_not_taken_for_a_bow_tie(fault):
    window = Window(1015)
    ground = texture(np.random.default_rng(1), window.ground_shape)
    columns = np.rint(across_km(window.column_numbers) - window.origin_km[0]).astype(int)
    assert layout_of(spoilt(coloured(ground[:1015, columns]), fault)) == SwathLayout(None)


def test_the_scans_of_a_real_picture_are_found_either_way_up(real_data):
    image = read_image(real_data / oregon.PICTURE)
    # It has been stretched by about a row: its outer columns jump at rows 9, 19... and at last at 1010.
    jumps = np.array([9, 1010])
    for picture, starts in ((image, jumps), (image[::-1, ::-1].copy(), len(image) - jumps)):
        layout = layout_of(picture)
        assert (starts - layout.scan_start + 5) % layout.scan_rows == pytest.approx(5, abs=1)
        assert layout.scan_rows == pytest.approx(10.01, abs=0.011)


def test_other_widths_are_maps_and_blank_swaths_have_no_scans():
    assert layout_of(np.zeros((50, COLUMNS + 1, 3), np.uint8)) == MapLayout(1, 1)
    for rows in (1, 29, 30, 200):
        assert layout_of(np.zeros((rows, COLUMNS, 3), np.uint8)) == SwathLayout(None)


@pytest.mark.parametrize("km", [0.25, 1.5, 8])
@pytest.mark.parametrize("shape", [(1, 1), (3, 2), (1, 500), (1, COLUMNS), (2, COLUMNS), (31, COLUMNS)])
def test_tiny_pictures_have_grids(shape, km):
    image = np.full((*shape, 3), 90, np.uint8)
    grid = GroundGrid(image.shape, layout_of(image), km)
    inner = grid.resample(image)[grid.picture]
    assert inner.size and (inner == 90).all()


def test_what_is_too_large_or_no_swath_is_refused():
    for shape in ((100, COLUMNS - 1), (MOST_SWATH_ROWS + 1, COLUMNS)):
        with pytest.raises(CloudtracksError, match="A swath has 1354 columns"):
            GroundGrid(shape, SwathLayout(), 1.5)
    with pytest.raises(CloudtracksError, match="Check its scale"):
        GroundGrid((2000, 2000), MapLayout(250, 250), 1.5)
