import contextlib
import subprocess
import sys
import unicodedata

import h5py
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from histofuse.cohort import sheets
from histofuse.cohort.inputs import load_inputs
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions
from histofuse.errors import DataError, HistofuseError, OptionError
from tests.cohort.builders import column, touch, written

CLEAN = "path,label,patient,mpp\nscans/é.png,benign,007,0.25\nscans/b.png,malignant,7,0.5\nscans/c.png,benign,Zoë,0.5\n"
FACTS = [["benign", "007", 0.25], ["malignant", "7", 0.5], ["benign", "Zoë", 0.5]]
AS_PEOPLE_SAVE_IT = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";").replace("0.", "0,"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows": CLEAN.replace("\n", "\r\n").replace("/", "\\"),
    "old Mac": CLEAN.replace("\n", "\r"),
    "title": "Cases; spring, by path\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "letter case": CLEAN.replace("path,label", "PATH,Label").replace("benign", "Benign ", 1),
    "full stop": CLEAN.replace("benign", "benign.", 1),
    "spaces": CLEAN.replace(",", " ,\u00a0"),
    "quotes": CLEAN.replace(",benign", ', "benign"'),
    "trailing separators": CLEAN.replace("5\n", "5,,\n"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "pasted twice": CLEAN + CLEAN,
}


def facts(cohort):
    return cohort.table[["label", "patient", "mpp"]].to_numpy().tolist()


def workbook(folder, *sheets_of_rows):
    book = openpyxl.Workbook(write_only=True)
    for rows in sheets_of_rows:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(folder / "cases.xlsx")
    return folder / "cases.xlsx"


@pytest.mark.parametrize("form", AS_PEOPLE_SAVE_IT)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, form):
    touch(tmp_path, "scans/é.png")
    cohort = load_cohort(written(tmp_path, AS_PEOPLE_SAVE_IT[form]))
    assert facts(cohort) == FACTS
    assert [image.path for image in cohort.images] == [str(tmp_path / f"scans/{name}.png") for name in "ébc"]


def test_a_workbook_keeps_its_numbers_and_row_numbers(tmp_path):
    rows = [[], [None, "Cases"], [None, "Path", "Label", "Case ID", "Magnification", "Split"]]
    rows += [[None, "a.png", 1, "007", 40, "Train"], [], [None, "b.png", 0.0, 12.0, "x100", "testing"]]
    cohort = load_cohort(workbook(tmp_path, [["Notes"]], rows), DataOptions(columns={"patient": "case_id"}))
    assert cohort.table[["origin", "label", "patient", "magnification", "official"]].to_numpy().tolist() == [
        ["row 4", "1", "007", "40X", "train"],
        ["row 6", "0", "12", "100X", "test"],
    ]


def test_subtypes_come_from_their_column_or_another(tmp_path):
    table = written(tmp_path, "path,label,subtype\na.png,0.0,x\nb.png,1.0,y\nc.png,1,z\n")
    cohort = load_cohort(table, DataOptions(target="subtype"))
    assert (cohort.classes, column(cohort, "diagnosis")) == (("x", "y", "z"), ["0", "1", "1"])
    assert not cohort.has_patients
    assert load_cohort(table, DataOptions(columns={"label": "subtype"})).classes == ("x", "y", "z")
    with pytest.raises(OptionError, match="no subtypes"):
        load_cohort(written(tmp_path, CLEAN), DataOptions(target="subtype"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("Title\n\n" + CLEAN + "\nd.png,,9,\n", "1 row with no label\n  row 8  d.png"),
        (CLEAN + "d.png,benign,N/A,\n", "no patient\n  row 5  d.png"),
        (CLEAN + ",benign,9,\n", "no path\n  row 5"),
        (CLEAN + "./scans\\b.png,benign,7,0.5\n", "another label\n  row 5 .*'malignant' in row 3"),
        (CLEAN + "scans/b.png,malignant,8,0.5\n", "another patient\n  row 5"),
        (CLEAN + "d.png,benign,9,1000\n", "mpp cannot be understood\n  row 5  '1000'"),
        (CLEAN + "d.png,benign,Doe, J,0.5\n", "more cells than headings\n  row 5"),
        (CLEAN + 'd.png,benign,"9\ne.png,benign,10\n', "row 5.*unclosed quotation mark"),
        (CLEAN + 'd.png,benign,"9\ne.png,benign,10"\n', "line break or a null in the patient\n  row 5"),
        (CLEAN.replace("path", "file"), "no column 'path'.*'file', 'label'.*--column path="),
        (CLEAN.replace("label", "class"), "no column 'label'"),
        (CLEAN.replace("mpp", "Label"), "two columns headed 'label'"),
        (CLEAN.encode("cp1252"), "not UTF-8.*CSV UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("path,label\n", "no rows"),
        ("", "is empty"),
    ],
)
def test_a_fault_in_a_table_is_named(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        load_cohort(written(tmp_path, content))


@pytest.mark.skipif(sys.platform == "win32", reason="the drive may exist")
def test_a_path_on_a_windows_drive_is_explained(tmp_path):
    with pytest.raises(DataError, match="Windows drive\n  row 5"):
        load_cohort(written(tmp_path, CLEAN + "C:\\scans\\d.png,benign,9,\n"))


def test_tables_past_the_limits_are_refused(tmp_path, monkeypatch):
    with pytest.raises(DataError, match="over 2,000,000 rows"):
        load_cohort(written(tmp_path, CLEAN + "\n" * sheets.MOST_ROWS))
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "path", "stray"
    book.save(tmp_path / "stray.xlsx")
    with pytest.raises(DataError, match="column XFD and row 1,048,576"):
        load_cohort(tmp_path / "stray.xlsx")
    monkeypatch.setattr(sheets, "MOST_BYTES", 20_000)
    with pytest.raises(DataError, match="unpacks to over"):
        load_cohort(workbook(tmp_path, [["path" * 8000]]))


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, len(CLEAN)), st.text(',;"\n\r\0\\/.: \t') | st.text()), max_size=3))
def test_a_mangled_table_gives_a_whole_cohort_or_a_refusal(tmp_path_factory, edits):
    text = CLEAN
    for at, noise in edits:
        text = text[:at] + noise + text[at + 1 :]
    with contextlib.suppress(HistofuseError):
        cohort = load_cohort(written(tmp_path_factory.getbasetemp(), text))
        assert all(column(cohort, "path") + column(cohort, "label"))
        assert cohort.targets.min() == 0


@given(st.floats(0, 1), st.binary(min_size=1, max_size=20))
def test_a_mangled_workbook_is_read_rightly_or_refused(tmp_path_factory, where, noise):
    path = workbook(tmp_path_factory.getbasetemp(), [line.split(",") for line in CLEAN.split()])
    content = path.read_bytes()
    at = int(where * len(content))
    path.write_bytes(content[:at] + noise + content[at + len(noise) :])
    with contextlib.suppress(DataError):
        assert facts(load_cohort(path)) == FACTS


def test_a_table_of_slides_becomes_tiles(tmp_path, data):
    slide = data / "slides/CMU-1-Small-Region.svs"
    for name in ("a.svs", "b.svs"):
        (tmp_path / name).symlink_to(slide)
    table = written(tmp_path, "path,label,patient,mpp\na.svs,benign,1,\nb.svs,malignant,2,0.25\n")
    with pytest.raises(OptionError, match="--mpp"):
        load_cohort(table)
    cohort = load_cohort(table, DataOptions(mpp=0.5, tile=128))
    sides = {
        (row.patient, row.label, image.region.width)
        for row, image in zip(cohort.table.itertuples(), cohort.images, strict=True)
    }
    assert sides == {("1", "benign", 128), ("2", "malignant", 256)}
    first = cohort.images[0].region
    assert (column(cohort, "path")[0], first.shape) == (f"a.svs@{first.x},{first.y}", (128, 128))
    assert set(column(cohort, "mpp")) == {0.5}
    with pytest.raises(DataError, match=r"cannot be tiled\n  row 3"):
        load_cohort(written(tmp_path, "path,label\na.svs,0\ngone.svs,1\n"), DataOptions(mpp=0.5))
    with pytest.raises(DataError, match="whole slides among ordinary images\n  row 2"):
        load_cohort(written(tmp_path, "path,label\na.svs,0\nb.png,1\n"))


def test_inputs_are_files_folders_and_hdf5_rows_in_the_order_given(tmp_path, monkeypatch):
    monkeypatch.chdir(touch(tmp_path, "z.png", "more/P1_a.png", "more/P2_a.png", "more/notes.txt"))
    with h5py.File("patches.h5", "w") as file:
        file.create_dataset("x", (2, 8, 8, 3), "u1")
    inputs = load_inputs(["z.png", "more", "patches.h5"])
    assert inputs.names == ["z.png", "more/P1_a.png", "more/P2_a.png", "patches.h5#0", "patches.h5#1"]
    assert (inputs.images[4][:2], inputs.patients) == ((str(tmp_path / "patches.h5"), 1), None)
    assert load_inputs(["more"], DataOptions(patient_pattern=r"(P)(?P<patient>\d)")).patients == ["1", "2"]


def test_a_table_of_inputs_needs_only_paths(tmp_path):
    inputs = load_inputs([written(tmp_path, "Path\na b.png\n")])
    assert inputs == ([(str(tmp_path / "a b.png"), None, None)], ["a b.png"], None)
    assert load_inputs([written(tmp_path, CLEAN)]).patients == ["007", "7", "Zoë"]
    with pytest.raises(OptionError, match="only input"):
        load_inputs([tmp_path / "cases.csv", tmp_path])
    with pytest.raises(DataError, match="no images"):
        load_inputs([tmp_path])


def test_inputs_import_nothing_heavy(tmp_path):
    script = (
        "import sys; from histofuse.cohort.inputs import load_inputs as load; load(sys.argv[1:]); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", script, touch(tmp_path, "a.png")], text=True).split()
    assert "histofuse.cohort.inputs" in modules
    assert not {"pandas", "sklearn", "h5py", "torch"} & set(modules)
