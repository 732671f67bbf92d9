import shutil
import sqlite3
import threading
import tracemalloc
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from histofuse import describe, read_image
from histofuse.errors import OptionError
from histofuse.extraction import loop
from histofuse.extraction.blocks import PROFILE, Block, Described, Pixels
from histofuse.extraction.cache import FeatureCache
from histofuse.extraction.loop import extract, stream
from histofuse.extraction.measuring import measure_images
from histofuse.extraction.options import Compute
from histofuse.extraction.profile import fingerprints
from histofuse.images.ref import ImageRef, View
from histofuse.images.steps import STEPS
from histofuse.images.views import apply_view

GLCM = Block(Described("glcm1"))


def refs(files):
    return [ImageRef(str(file)) for file in files]


@pytest.fixture
def decodes(monkeypatch):
    """How many times each file was decoded."""
    counts, lock, real = Counter(), threading.Lock(), loop.open_source

    class Counted:
        def __init__(self, ref):
            self.ref, self.source = ref, real(ref)
            self.digest = self.source.digest

        def decode_with_doubt(self):
            with lock:
                counts[self.ref.path] += 1
            return self.source.decode_with_doubt()

    monkeypatch.setattr(loop, "open_source", Counted)
    return counts


@pytest.mark.parametrize("workers", [1, 3])
def test_rows_are_in_order_and_each_image_is_decoded_once(workers, synthetic_files, decodes, empty_cache):
    stressed = Block(Described("apvec"), ("mean-filter", "laplacian"), View("blurred"))
    found = extract(refs(synthetic_files), [GLCM, stressed, PROFILE], Compute(workers=workers))
    images = [read_image(file) for file in synthetic_files]
    np.testing.assert_array_equal(found.matrices[GLCM.key], [describe(image, "glcm1") for image in images])
    prepared = [STEPS["laplacian"](STEPS["mean-filter"](apply_view(image, View("blurred")))) for image in images]
    np.testing.assert_allclose(found.matrices[stressed.key], [image.mean(axis=(0, 1)) for image in prepared])
    assert sorted(decodes.values()) == [1] * len(images)


def test_the_cache_follows_content_and_settings(synthetic_files, tmp_path, decodes, empty_cache):
    extract(refs(synthetic_files[:2]), [GLCM], Compute())
    copy = shutil.copy(synthetic_files[0], tmp_path / "renamed.png")
    assert extract(refs([copy]), [GLCM], Compute()).from_cache == 1
    assert str(copy) not in decodes
    assert extract(refs([copy]), [Block(Described("glcm1", convention="paper"))], Compute()).from_cache == 0
    Image.fromarray(255 - read_image(copy)).save(copy)
    edited = extract(refs([copy]), [GLCM], Compute())
    np.testing.assert_array_equal(edited.matrices[GLCM.key][0], describe(read_image(copy), "glcm1"))


@pytest.mark.parametrize("damage", ["entry", "header", "truncated"])
def test_a_damaged_cache_costs_only_time(damage, synthetic_files, empty_cache):
    first = extract(refs(synthetic_files), [GLCM], Compute())
    (file,) = empty_cache.rglob("*.sqlite")
    if damage == "entry":
        database = sqlite3.connect(file)
        with database:
            database.execute("UPDATE features SET value = zeroblob(length(value)) WHERE rowid < 10")
        database.close()
    else:
        file.write_bytes(b"not a database" * 99 if damage == "header" else file.read_bytes()[:40_000])
    second, third = (extract(refs(synthetic_files), [GLCM], Compute()) for _ in range(2))
    np.testing.assert_array_equal(second.matrices[GLCM.key], first.matrices[GLCM.key])
    assert second.from_cache < third.from_cache == len(synthetic_files)


def test_a_full_cache_stops_growing_and_keeps_the_newest(empty_cache, monkeypatch):
    monkeypatch.setenv("HISTOFUSE_CACHE_GB", "0.004")
    keys = [number.to_bytes(16) for number in range(6000)]
    with closing(FeatureCache()) as cache:
        for start in range(0, len(keys), 50):
            cache.put(dict.fromkeys(keys[start : start + 50], bytes(4000)))
        assert (len(cache.get(keys[:4000])), len(cache.get(keys[-500:]))) == (0, 500)
    assert sum(file.stat().st_size for file in empty_cache.rglob("*.sqlite*")) < 4.5e6
    monkeypatch.setenv("HISTOFUSE_CACHE_GB", "20GB")
    with pytest.raises(OptionError, match="such as 20"):
        FeatureCache()


def test_a_cache_that_cannot_be_made_is_done_without(synthetic_files, empty_cache, caplog):
    empty_cache.write_text("a file where the folder should be")
    assert not extract(refs(synthetic_files[:3]), [GLCM], Compute()).failures
    assert "HISTOFUSE_CACHE" in caplog.text


def test_unreadable_images_keep_their_rows(synthetic_files, tmp_path):
    (cut := tmp_path / "cut.png").write_bytes(synthetic_files[0].read_bytes()[:200])
    found = extract(refs([cut, synthetic_files[0], tmp_path / "absent.png"]), [GLCM], Compute())
    assert sorted(found.failures) == [0, 2]
    assert found.matrices[GLCM.key].any(axis=1).tolist() == [False, True, False]


def test_a_large_matrix_is_mapped_from_disk(synthetic_files, monkeypatch):
    monkeypatch.setattr(loop, "LARGEST_MATRIX_IN_MEMORY", 1000)
    block = Block(Pixels(64))
    matrix = extract(refs(synthetic_files), [block], Compute()).matrices[block.key]
    assert isinstance(matrix, np.memmap)
    np.testing.assert_array_equal(matrix, [read_image(file).ravel() for file in synthetic_files])


def test_memory_does_not_grow_with_the_number_of_images(synthetic_files):
    def peak(count):
        images = refs(synthetic_files[:1]) * count
        tracemalloc.start()
        assert sum(chunk.rows for chunk in stream(images, [Block(Pixels(64))], Compute(workers=2))) == count
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(8000) < 8000 * 64 * 64 * 3 / 8


def test_the_fingerprint_is_of_the_pixels_not_the_file(synthetic_files, tmp_path):
    Image.open(synthetic_files[0]).save(tmp_path / "same.tif")
    Image.new("RGB", (9, 9), "white").save(tmp_path / "flat.png")
    files = [synthetic_files[0], tmp_path / "same.tif", synthetic_files[1], tmp_path / "flat.png"]
    one, same, other, flat = fingerprints(extract(refs(files), [PROFILE], Compute()).matrices[PROFILE.key])
    assert (one == same, one == other, flat) == (True, False, 0)


def test_one_colour_is_taken_from_the_block_of_all_three(synthetic_files, monkeypatch):
    images, describing = [read_image(file) for file in synthetic_files[:3]], []
    blocks = [Block(Described("clbp", channels)) for channels in ("blue", "rgb", "grey", "red")]
    blocks += [Block(Described("clbp", "red", "paper")), Block(Described("clbp", "red"), ("laplacian",))]
    alone = {block.key: measure_images([block], images)[block.key] for block in blocks}
    call = Described.__call__
    monkeypatch.setattr(Described, "__call__", lambda own, given: (describing.append(own), call(own, given))[1])
    np.testing.assert_equal(measure_images(blocks, images), alone)
    assert len(describing) == 4
