"""A deep image is read at the depth that its file states, and a guess between two depths is reported."""

import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile

from histofuse.images.reading import open_source
from histofuse.images.ref import ImageRef

PICTURE = np.random.default_rng(0).integers(0, 250, (40, 56, 3), np.uint8)


def at_depth(bits, light=1.0):
    return np.rint(PICTURE / 255 * light * (2**bits - 1)).astype(np.uint16)


def tagged(code, kind):
    return lambda path, samples, bits: tifffile.imwrite(path, samples, extratags=[(code, kind, 3, [2**bits - 1] * 3)])


def ome(path, samples, bits):
    tifffile.imwrite(path, samples, ome=True, photometric="rgb", metadata={"SignificantBits": bits})


def png(path, samples, bits):
    content, chunk = imagecodecs.png_encode(samples), b"sBIT" + bytes([bits] * 3)
    path.write_bytes(content[:33] + struct.pack(">I7sI", 3, chunk, zlib.crc32(chunk)) + content[33:])


def jpeg2000(path, samples, bits):
    path.write_bytes(imagecodecs.jpeg2k_encode(samples, reversible=True, bitspersample=bits))


def unstated(path, samples, _):
    tifffile.imwrite(path, samples)


@pytest.fixture
def read(tmp_path):
    def decoded(save, samples, bits=None):
        save(tmp_path / "image", samples, bits)
        return open_source(ImageRef(str(tmp_path / "image"))).decode_with_doubt()

    return decoded


@pytest.mark.parametrize("save", [tagged(281, "H"), tagged(341, "H"), ome, png, jpeg2000])
@pytest.mark.parametrize(("bits", "light"), [(12, 1), (12, 0.2), (14, 0.24), (15, 1), (16, 0.15)])
def test_a_stated_depth_is_used(read, save, bits, light):
    image, doubt = read(save, at_depth(bits, light), bits)
    np.testing.assert_allclose(image, PICTURE * light, atol=1.01)
    assert not doubt or (save, bits) == (jpeg2000, 16)


def test_significant_bits_that_were_scaled_up_are_not_scaled_again(read):
    image, doubt = read(png, at_depth(16), 12)
    assert (np.array_equal(image, PICTURE), doubt) == (True, "")


def test_a_greatest_value_that_is_only_the_datas_states_nothing(read):
    def save(path, samples, _):
        tifffile.imwrite(path, samples, extratags=[(281, "H", 1, int(samples.max()))])

    np.testing.assert_array_equal(read(save, at_depth(12)).image, PICTURE)


@pytest.mark.parametrize(("bits", "light"), [(8, 1), (10, 1), (12, 1), (16, 1), (16, 0.6)])
def test_an_unstated_depth_with_no_rival_is_not_doubted(read, bits, light):
    image, doubt = read(unstated, at_depth(bits, light))
    np.testing.assert_allclose(image, PICTURE * light, atol=1.01)
    assert not doubt


@pytest.mark.parametrize(("bits", "light"), [(14, 1), (15, 1), (16, 0.1), (16, 0.2), (16, 0.35), (12, 0.5)])
def test_a_guess_takes_the_likelier_depth_and_is_reported(read, bits, light):
    image, doubt = read(unstated, at_depth(bits, light))
    np.testing.assert_allclose(image, PICTURE * light, atol=1.01)
    assert f"read as {bits} bits" in doubt


def test_no_dark_16_bit_picture_is_brightened_in_silence(read):
    for light in np.linspace(0.07, 1, 60):
        image, doubt = read(unstated, at_depth(16, light))
        assert doubt or np.abs(image - PICTURE * light).max() <= 1.01


def test_twelve_bits_that_bio_formats_calls_sixteen_are_not_black(read):
    image, doubt = read(ome, at_depth(12), 16)
    np.testing.assert_array_equal(image, PICTURE)
    assert "12 bits" in doubt


@pytest.mark.parametrize(("white", "is_doubted"), [(1, False), (255, False), (1.8, True), (10, True), (400, True)])
def test_floating_point_on_neither_scale_is_doubted(read, white, is_doubted):
    assert bool(read(unstated, (PICTURE / 255 * white).astype(np.float32)).doubt) == is_doubted
