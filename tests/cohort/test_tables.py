import contextlib
import subprocess
import sys
import unicodedata
import zipfile

import h5py
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from histofuse.cohort import sheets
from histofuse.cohort.groups import linked_groups, overlap
from histofuse.cohort.inputs import load_inputs
from histofuse.cohort.loading import load_cohort
from histofuse.cohort.options import DataOptions
from histofuse.errors import DataError, HistofuseError, OptionError
from histofuse.images.ref import ImageRef
from tests.cohort.builders import column, touch, written

CLEAN = "path,label,patient,mpp\nscans/é.png,benign,007,0.25\nscans/b.png,malignant,7,0.5\nscans/c.png,benign,Zoë,0.5\n"
FACTS = [["malignant", "7", 0.5], ["benign", "Zoë", 0.5], ["benign", "007", 0.25]]  # in order of path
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
    "Windows letter case": CLEAN.replace("scans/é.png", "SCANS\\É.PNG"),
    "remarks headed annotations": CLEAN.replace("mpp\n", "mpp,Annotations,Notes\n").replace(
        "0.25\n", '0.25,ink,"fat,\nink"\n'
    ),
    "fold numbers headed split": CLEAN.replace("mpp\n", "mpp,split\n").replace("5\n", "5,3\n"),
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
    assert [image.path for image in cohort.images] == [str(tmp_path / f"scans/{name}.png") for name in "bcé"]


def test_a_workbook_keeps_its_numbers_and_row_numbers(tmp_path):
    rows = [[], [None, "Cases"], [None, "Path", "Label", "Case ID", "Magnification", "Split"]]
    rows += [[None, "a.png", 1, "007", 40, "Train"], [], [None, "b.png", 0.0, 12.0, "x100", "testing"]]
    cohort = load_cohort(workbook(tmp_path, [["Notes"]], rows), DataOptions(columns={"patient": "case_id"}))
    assert cohort.table[["origin", "label", "patient", "magnification", "official"]].to_numpy().tolist() == [
        ["row 4", "1", "007", "40X", "train"],
        ["row 6", "0", "12", "100X", "test"],
    ]


def test_a_number_is_read_with_the_zeros_that_excel_shows(tmp_path):
    book = openpyxl.Workbook()
    book.active["B2"], book.active["C2"], book.active["D2"] = "path", "label", "patient"
    for row, shown_as in enumerate(["000", '"P-"000', "\\P00", "General", "#,##0"]):
        book.active.append([None, f"{row}.png", row % 2, 7])
        book.active.cell(3 + row, 4).number_format = shown_as
    book.save(tmp_path / "cases.xlsx")
    assert column(load_cohort(tmp_path / "cases.xlsx"), "patient") == ["007", "P-007", "P07", "7", "7"]


def test_a_hidden_sheet_is_not_read_and_two_visible_ones_are_refused(tmp_path):
    path = workbook(tmp_path, *([["path", "label"], [f"{name}.png", 0], ["z.png", 1]] for name in ("old", "new")))
    with pytest.raises(DataError, match="several sheets"):
        load_cohort(path)
    book = openpyxl.load_workbook(path)
    book.active, book.worksheets[0].sheet_state = 1, "hidden"
    book.save(path)
    assert column(load_cohort(path), "path") == ["new.png", "z.png"]


def test_a_legend_is_not_a_second_table(tmp_path):
    legend = [["path", "The image"], ["label", "The class"]]
    assert facts(load_cohort(workbook(tmp_path, legend, [line.split(",") for line in CLEAN.split()]))) == FACTS


def test_minus_is_a_label_beside_plus(tmp_path):
    cohort = load_cohort(written(tmp_path, "path,label\na.png,+\nb.png,-\n"), DataOptions(positive="+"))
    assert cohort.classes == ("-", "+")


@pytest.mark.parametrize(
    ("one", "other", "patients", "groups"),
    [
        ("P 001", "p001", 1, 1),
        ("S21–001", "S21-001", 1, 1),
        ("12.0", "12", 1, 1),
        ("007", "7", 2, 1),
        ("P-1", "P_01", 2, 1),
        ("1 23", "12 3", 2, 2),
        ("10", "1", 2, 2),
        ("7a", "7b", 2, 2),
    ],
)
def test_ids_that_may_be_one_patient_are_never_parted(tmp_path, one, other, patients, groups):
    cohort = load_cohort(written(tmp_path, f"path,label,patient\na.png,0,{one}\nb.png,1,{other}\n"))
    assert (len(set(column(cohort, "patient"))), len(set(linked_groups(cohort, None)))) == (patients, groups)
    assert (overlap(cohort, [0], [1])[0], len(cohort.notes)) == (2 - groups, 2 - groups)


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
        (CLEAN + "d.png,benign,Unknown,\ne.png,benign,″,\n", "2 rows with no patient"),
        (CLEAN + "d.png,malignent,9,\n", "nearly 'malignant'\n  row 5"),
        ('path,label,note\na.png,0,"fat\nb.png,1,\nc.png,1,core 2"\nd.png,1,\n', "further rows\n  row 2  b.png"),
        (CLEAN + "Path,Patient,Label,mpp\nd.png,9,benign,\n", "row 5 .* headings in another order"),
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
        (bytes(range(256)), "not text in a known encoding"),
        (CLEAN.partition("\n")[2], "no headings, only rows such as 'scans/é.png'.*first row.*path, label and patient"),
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
    with zipfile.ZipFile(tmp_path / "stray.xlsx") as given, zipfile.ZipFile(tmp_path / "quoted.xlsx", "w") as quoted:
        for name in given.namelist():
            quoted.writestr(name, given.read(name).replace(b'r="XFD1048576"', b"r='XFD1048576'"))
    with pytest.raises(DataError, match="column XFD and row 1,048,576"):
        load_cohort(tmp_path / "quoted.xlsx")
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
    assert inputs[:3] == ([ImageRef(str(tmp_path / "a b.png"))], ["a b.png"], None)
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
