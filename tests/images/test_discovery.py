import PIL.Image
import pytest
import tifffile

from histofuse.errors import DataError
from histofuse.images.discovery import find_images, is_slide
from tests.slide_files import stained_patch, write_slide


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_folders_give_images_and_slides_in_order(tmp_path):
    wanted = touch(tmp_path, "a/1.PNG", "a/deep/2.tif", "b.jpeg", "c.svs", "d.heic")
    touch(tmp_path, ".DS_Store", "._b.jpeg", "Thumbs.db", "__MACOSX/a/1.png", ".cache/3.png", "notes.txt")
    assert find_images([tmp_path]) == wanted


def test_a_file_with_no_extension_is_known_by_its_content(tmp_path):
    for name in ("IMG0001", "case 12.5", "a.png.bak", "b.tif~", "Data0001.dat"):
        tifffile.imwrite(tmp_path / name, stained_patch((8, 8)))
    PIL.Image.fromarray(stained_patch((8, 8))).save(tmp_path / "bitmap", "BMP")
    (tmp_path / "README").write_text("BMI and age of each patient")
    assert [file.name for file in find_images(tmp_path)] == ["IMG0001", "bitmap", "case 12.5"]


def test_a_named_file_is_kept_whatever_it_is_and_once(tmp_path):
    odd, image = touch(tmp_path, "scan.dat", "a.png")
    assert find_images([odd, image, tmp_path]) == [odd, image]


def test_links_are_followed_without_loops(tmp_path):
    touch(tmp_path, "data/a/1.png", "elsewhere/2.png", "outside.png")
    data = tmp_path / "data"
    for link, target in {"a/loop": "data", "b": "elsewhere", "up": ".", "gone.png": "gone", "me": "data/me"}.items():
        (data / link).symlink_to(tmp_path / target)
    assert find_images(data) == [data / "a/1.png", data / "b/2.png", data / "gone.png"]


def test_nothing_to_read_is_refused(tmp_path):
    with pytest.raises(DataError, match="does not exist"):
        find_images([tmp_path / "missing"])
    with pytest.raises(DataError, match="no images in"):
        find_images([tmp_path])


def test_slides_are_told_from_tiled_fields(tmp_path):
    tifffile.imwrite(tmp_path / "field.tif", stained_patch((96, 96)))
    assert not is_slide(tmp_path / "field.tif")
    assert not is_slide(write_slide(tmp_path / "tiled.tif", (3000, 2000), downsamples=[1]))
    assert not is_slide(tmp_path / "missing.tif")
    assert is_slide(write_slide(tmp_path / "pyramid.tif", (3000, 2000)))
    assert is_slide(write_slide(tmp_path / "flat.tif", (13_000, 13_000), downsamples=[1]))


def test_a_real_slide_is_known_under_another_name(data, tmp_path):
    (tmp_path / "renamed.tif").symlink_to(data / "slides/CMU-1-Small-Region.svs")
    assert is_slide(tmp_path / "renamed.tif")
    assert [file.name for file in (data / "formats").iterdir() if is_slide(file)] == []
