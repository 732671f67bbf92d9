"""Input past a limit is refused in a process that has too little memory and time to read it."""

import struct
import sys
import zipfile
import zlib

import pytest

from tests.running import run_after

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="caps memory with RLIMIT_DATA")

CAPS = """
import os, resource
os.environ["OPENBLAS_NUM_THREADS"] = "1"
resource.setrlimit(resource.RLIMIT_DATA, (700 << 20, 700 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
"""


def assert_refused(*command):
    done = run_after(CAPS, *command, "--workers", 1)
    assert (done.returncode, "limit" in done.stderr) == (2, True), done.stderr


def test_a_model_that_unpacks_to_too_much(synthetic, tmp_path):
    with zipfile.ZipFile(bomb := tmp_path / "bomb.hfm", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", "{}")
        with archive.open("arrays.safetensors", "w") as member:
            for _ in range(100):
                member.write(bytes(2**23))
    assert_refused("predict", bomb, synthetic, "--out", tmp_path / "p.csv")


def test_an_image_of_too_many_pixels(tmp_path):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    parts = header, b"IDAT" + zlib.compress(bytes(10**6)), b"IEND"
    (tmp_path / "huge.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))
    assert_refused("features", tmp_path / "huge.png", "--feature", "apvec", "--out", tmp_path / "f.csv")


def test_a_table_of_too_many_rows(tmp_path):
    (tmp_path / "long.csv").write_text("path,label,patient\n" + "a,b,c\n" * 20_000_000)
    assert_refused("evaluate", tmp_path / "long.csv", "--out", tmp_path / "run")
