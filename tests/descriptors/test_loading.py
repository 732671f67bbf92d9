"""Imports, compilation and the cache of compiled code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba.extending import is_jitted

import histofuse
from histofuse.descriptors import CONVENTIONS, DESCRIPTORS, describe


def printed_by(script, **environment):
    inherited = {key: value for key, value in os.environ.items() if key != "NUMBA_CACHE_DIR" or not environment}
    done = subprocess.run([sys.executable, "-c", script], env=inherited | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_listing_the_registry_imports_nothing_heavy():
    script = """
import sys
from histofuse.descriptors import DESCRIPTORS
assert all(descriptor.summary for descriptor in DESCRIPTORS.values())
print(sorted({"numba", "cv2", "scipy", "pywt"} & set(sys.modules)))
"""
    assert printed_by(script) == "[]"


def test_each_kernel_is_compiled_once_whatever_it_is_given(texture):
    read_only = np.broadcast_to(texture, texture.shape)
    for image in (texture, read_only, texture[::2, ::-1], np.asfortranarray(texture), texture[:1, :1], texture[..., 0]):
        for name, descriptor in DESCRIPTORS.items():
            for convention in CONVENTIONS:
                describe(image, name, convention=convention)
            describe(image, name, channels="red" if descriptor.takes_channels else "rgb")
    modules = [module for name, module in sys.modules.items() if name.startswith("histofuse.descriptors.")]
    wrapped = [getattr(item, "__wrapped__", None) for module in modules for item in vars(module).values()]
    kernels = list(filter(is_jitted, wrapped))
    assert max(len(item.signatures) for item in kernels) == 1


def test_first_use_from_many_threads_at_once(texture, tmp_path):
    np.save(tmp_path / "image.npy", texture)
    expected = np.concatenate([describe(texture, name) for name in DESCRIPTORS for _ in range(2)])
    printed_by(f"""
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from histofuse.descriptors import DESCRIPTORS, describe
image, names = np.load({str(tmp_path / "image.npy")!r}), [name for name in DESCRIPTORS for _ in range(2)]
with ThreadPoolExecutor(len(names)) as pool:
    np.save({str(tmp_path / "values.npy")!r}, np.concatenate(list(pool.map(lambda name: describe(image, name), names))))
""")
    np.testing.assert_allclose(np.load(tmp_path / "values.npy"), expected, rtol=1e-9)


def test_kernels_run_where_neither_package_nor_home_can_be_written(tmp_path):
    # A file in a folder's place stops even the root user from writing there.
    package, home = tmp_path / "site" / "histofuse", tmp_path / "home"
    shutil.copytree(Path(histofuse.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "descriptors" / "__pycache__").touch()
    home.touch()
    script = """
import numpy as np
from histofuse.descriptors.kernels import planes_of
print(planes_of(np.arange(6, dtype=np.uint8).reshape(1, 2, 3)).ravel())
"""
    places = {"PYTHONPATH": package.parent, "HOME": home, "XDG_CACHE_HOME": home}
    assert printed_by(script, **{key: str(place) for key, place in places.items()}) == "[0 3 1 4 2 5]"


SPLIT_A_PIXEL = """
import numpy as np
from histofuse import HistofuseError
from histofuse.descriptors.kernels import planes_of
try:
    print(planes_of(np.arange(3, dtype=np.uint8).reshape(1, 1, 3)).ravel())
except HistofuseError as error:
    print(error)
"""


@pytest.mark.parametrize("damaged", ["*.nbi", "*.nbc"])
def test_damaged_compiled_code_is_named(damaged, tmp_path):
    assert printed_by(SPLIT_A_PIXEL, NUMBA_CACHE_DIR=str(tmp_path)) == "[0 1 2]"
    os.truncate(file := next(tmp_path.rglob(damaged)), 100)
    assert f"{file.parent} cannot be loaded" in printed_by(SPLIT_A_PIXEL, NUMBA_CACHE_DIR=str(tmp_path))


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX limits")
def test_kernels_run_on_a_full_disk(tmp_path):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))"
    assert printed_by(full + SPLIT_A_PIXEL, NUMBA_CACHE_DIR=str(tmp_path), PYTHONDONTWRITEBYTECODE="1") == "[0 1 2]"
