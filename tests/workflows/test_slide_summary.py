"""summary.csv takes new rows, and harms nothing that a user or a spreadsheet put there."""

import csv
import io

import pytest

import histofuse
from histofuse.errors import OutputError
from tests.slide_files import write_slide


@pytest.fixture
def map_slide(tiny_model, synthetic_files, tmp_path):
    def mapped(name, model=tiny_model, **options):
        slide = write_slide(tmp_path / f"{name}.tif", (512, 512), {(0, 0): histofuse.read_image(synthetic_files[0])})
        return histofuse.slide(model, slide, out=tmp_path / "maps", **options).maps[0].name

    return mapped


def read(file, encoding="utf-8", separator=","):
    return list(csv.reader(io.StringIO(file.read_bytes().decode(encoding), newline=""), delimiter=separator))


def save(file, rows, encoding="utf-8", separator=",", line_end="\r\n"):
    with file.open("w", encoding=encoding, newline="") as text:
        csv.writer(text, delimiter=separator, lineterminator=line_end).writerows(rows)


@pytest.mark.parametrize(
    ("encoding", "separator", "word"),
    [
        ("utf-8", ",", "größer"),
        ("utf-8-sig", ";", "größer"),
        ("utf-16", "\t", "größer"),
        ("cp1252", ";", "è"),
        ("cp1250", ";", "č"),
        ("cp1251", ";", "опухоль"),
        ("cp932", ",", "表示"),
        ("mac_roman", ",", "é"),
    ],
)
def test_a_summary_that_a_spreadsheet_saved(encoding, separator, word, map_slide, tmp_path):
    file = tmp_path / "maps" / "summary.csv"
    map_slide(word)
    header, row = read(file)
    row = [cell.replace(".", ",") if separator == ";" and cell[:1].isdigit() else cell for cell in row]
    saved = [
        ["Our slides"],
        [word, "", *header[::-1], word, "called_by"],
        [f' {word}; "a",\nb ', "=C3*2", *row[::-1], "-", "Ann", "past the headings"],
        [],
        ["total", "=SUM(B3:B4)", "007"],
    ]
    save(file, saved, encoding, separator)
    before = file.read_bytes()
    assert map_slide(word) == word
    assert file.read_bytes() == before
    for name in (f"{word}2", "한", "한"):
        assert map_slide(name) == name
    assert file.read_bytes().startswith(before)
    added = [dict(zip(saved[1], row, strict=True)) for row in read(file, encoding, separator)[len(saved) :]]
    assert [own["mpp"] for own in added] == [row[header.index("mpp")]] * 2
    assert (added[0]["path"], added[0][word]) == (str(tmp_path / f"{word}2.tif"), "")


def test_notes_in_a_code_page_beside_our_own_utf_8(map_slide, tmp_path):
    """Excel reads UTF-8 without a mark as its code page, and saves those bytes as they were."""
    file = tmp_path / "maps" / "summary.csv"
    map_slide("é")
    header, row = read(file, "cp1252")
    save(file, [[*header, "note"], [*row, "größer – 5 µm"]], "cp1252")
    assert map_slide("é") == "é"
    assert [row[-1] for row in read(file, "cp1252")] == ["note", "größer – 5 µm"]


def test_a_name_that_a_spreadsheet_took_for_a_number(map_slide, tmp_path):
    file = tmp_path / "maps" / "summary.csv"
    map_slide("007")
    header, row = read(file)
    save(file, [header, ["7", *row[1:]]])
    assert [map_slide("7"), map_slide("007")] == ["7", "007"]
    assert [row[0] for row in read(file)] == ["slide", "007", "7"]


def test_another_models_classes_are_cleared_and_new_columns_go_last(map_slide, tmp_path):
    file = tmp_path / "maps" / "summary.csv"
    map_slide("a")
    ours = dict(zip(*read(file), strict=True))
    earlier = {name: cell for name, cell in ours.items() if name != "share_benign"} | {"model": "other"}
    earlier |= {"share_x": "0.5", "called_x": "0.5", "called_by": "Ann"}
    save(file, [earlier, earlier.values()])
    map_slide("a", overwrite=True)
    header, row = read(file)
    assert header == [*earlier, "share_benign"]
    assert dict(zip(header, row, strict=True)) == ours | {"share_x": "", "called_x": "", "called_by": "Ann"}


@pytest.mark.parametrize("text", ["slide,path,label\na,a.tif,benign\n", 'slide,path,tile_mpp\na,"b\n', "PK\3\4\0"])
def test_a_summary_that_is_not_ours_is_kept(text, map_slide, tmp_path):
    (file := tmp_path / "maps" / "summary.csv").parent.mkdir()
    file.write_text(text)
    with pytest.raises(OutputError, match="--overwrite"):
        map_slide("a")
    assert (file.read_text(), list(file.parent.iterdir())) == (text, [file])
    map_slide("a", overwrite=True)
    assert [row[0] for row in read(file)] == ["slide", "a"]
