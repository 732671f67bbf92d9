"""Tiles reach the slide's far edges, and their cells divide it once."""

import numpy as np
import pytest

from histofuse.errors import OptionError
from histofuse.images.slide import open_slide
from histofuse.images.tiling import tissue_tiles
from tests.slide_files import stained_patch, write_slide


@pytest.mark.parametrize("overlap", [0, 0.3, 0.5, 0.9])
@pytest.mark.parametrize(("size", "mpp"), [((700, 333), 0.5), ((641, 128), 0.5), ((700, 333), 0.972), ((64, 65), 0.5)])
def test_tissue_is_covered_to_the_last_pixel_and_each_pixel_lies_in_one_cell(size, mpp, overlap, tmp_path):
    path = write_slide(tmp_path / "s.tif", size, {(0, 0): stained_patch(size[::-1])}, downsamples=(1,))
    tiling = tissue_tiles(open_slide(path), (64, 64), mpp, overlap)
    cells = np.zeros(size[::-1], int)
    for (x, y, width, height, _), row, column in zip(tiling.regions, tiling.rows, tiling.columns, strict=True):
        (left, right), (top, bottom) = tiling.x_edges[column : column + 2], tiling.y_edges[row : row + 2]
        assert 0 <= x <= left < right <= x + width <= size[0]
        assert 0 <= y <= top < bottom <= y + height <= size[1]
        assert (width, height) == pytest.approx((128 * mpp,) * 2, abs=1)
        cells[top:bottom, left:right] += 1
    assert (cells == 1).all()
    steps = np.diff(np.unique([region.x for region in tiling.regions]))[:-1]
    np.testing.assert_allclose(steps, 128 * mpp * (1 - overlap), atol=1)


def test_a_strip_gets_a_tile_only_for_tissue_of_its_own(tmp_path):
    patches = {(256, 0): stained_patch((128, 128)), (384, 128): stained_patch((128, 100))}
    patches[0, 384] = stained_patch((60, 128))
    tiling = tissue_tiles(open_slide(write_slide(tmp_path / "s.tif", (484, 444), patches)), (128, 128), 0.5)
    assert [region[:2] for region in tiling.regions] == [(256, 0), (356, 128), (0, 316)]


@pytest.mark.parametrize("overlap", [-0.1, 1, 64, float("nan")])
def test_an_overlap_that_is_no_share_is_refused(overlap, tmp_path):
    with pytest.raises(OptionError, match="share of a tile's side"):
        tissue_tiles(open_slide(write_slide(tmp_path / "s.tif", (256, 256))), (64, 64), 0.5, overlap)
