"""The public names: their help, their examples, and how results show in a notebook."""

import doctest
import inspect
import pydoc
import shutil
import subprocess
import sys

import matplotlib
import pytest
from matplotlib.figure import Figure

import histofuse
from tests.running import rows_of, write_table
from tests.slide_files import write_slide

MARKUP = "<b>$\\x^$"  # neither HTML nor Matplotlib's mathematics may read it
PUBLIC = {name: getattr(histofuse, name) for name in histofuse.__all__} | {"Model.predict": histofuse.Model.predict}


@pytest.fixture(scope="module")
def folder(synthetic_files, tmp_path_factory):
    """What the examples assume."""
    folder = tmp_path_factory.mktemp("examples")
    write_table(folder / "cases.csv", rows_of(synthetic_files))
    shutil.copy(synthetic_files[0], folder / "image.png")
    write_slide(folder / "case.tif", (3072, 2560), {(64, 64): histofuse.read_image(synthetic_files[0])}, mpp=0.5)
    histofuse.train(folder / "cases.csv", "colour-only", mpp=0.5, out=folder / "model.hfm")
    return folder


@pytest.mark.parametrize("name", PUBLIC)
def test_each_public_name_has_a_docstring_whose_example_runs(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    text = inspect.getdoc(PUBLIC[name])
    if inspect.isfunction(PUBLIC[name]):
        parameters = text[text.index("\nParameters\n") : text.index("\nReturns\n")]
        assert [own for own in inspect.signature(PUBLIC[name]).parameters if f"\n{own} : " not in parameters] in (
            [],
            ["self"],
        )
    example = doctest.DocTestParser().get_doctest(text, {"histofuse": histofuse}, name, None, 0)
    failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert (failed, tried > 0) == (0, True)


def test_help_lists_every_public_name_and_importing_loads_none():
    text = pydoc.render_doc(histofuse, renderer=pydoc.plaintext)
    assert [name for name in histofuse.__all__ if f" {name}(" not in text] == []
    assert "**options" not in text
    program = "import sys, histofuse; print([name for name in sys.modules if name.startswith(('histofuse.', 'numpy'))])"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_a_model_predicts_as_the_function_does(folder, synthetic_files):
    trained = histofuse.train(folder / "cases.csv", "colour-only", mpp=0.5)
    expected = histofuse.predict(folder / "model.hfm", synthetic_files[:5])
    for model in (trained, histofuse.load_model(folder / "model.hfm")):
        found = model.predict(synthetic_files[:5], workers=1)
        assert isinstance(found, histofuse.Predictions)
        assert found.table.equals(expected.table)


@pytest.fixture(scope="module")
def marked(folder, synthetic_files):
    """A table and a model in which a class, the patients and the file's name hold markup."""
    rows = [
        (file, label + MARKUP * (label == "malignant"), MARKUP + who) for file, label, who in rows_of(synthetic_files)
    ]
    table = write_table(folder / "$x^$ &lt.csv", rows)
    return table, histofuse.train(table, "colour-only", mpp=0.5, positive="malignant" + MARKUP)


@pytest.mark.parametrize(
    "command",
    ["evaluate", "compare", "audit", "train", "predict", "explain", "slide", "features", "tiles", "reproduce"],
)
def test_a_result_is_short_escaped_and_plots_without_global_state(command, marked, folder):
    table, model = marked
    data = {"positive": "malignant" + MARKUP}
    result = {
        "evaluate": lambda: histofuse.evaluate(table, "colour-only", folds=2, **data),
        "compare": lambda: histofuse.compare(table, ["colour-only", "colour-only+learner.C=9"], folds=2, **data),
        "audit": lambda: histofuse.audit(table, **data),
        "train": lambda: model,
        "predict": lambda: model.predict(table),
        "explain": lambda: histofuse.explain(model, folder / "image.png"),
        "slide": lambda: histofuse.slide(model, folder / "case.tif"),
        "features": lambda: histofuse.features(table, "hu"),
        "tiles": lambda: histofuse.features(folder / "case.tif", "hu", mpp=0.5, tile=64, out=folder / "tiles"),
        "reproduce": lambda: histofuse.reproduce(
            "three-channel", table, tables=[5], rows=["APVEC"], folds=2, repeats=1, **data
        ),
    }[command]()
    assert type(result) in PUBLIC.values()
    assert len(repr(result)) < 1000
    page = result._repr_html_()
    assert MARKUP not in page
    assert "&lt;b&gt;" in page or command not in ("train", "predict", "explain", "slide")
    assert "<td>" in page or "<p" in page
    settings, had_pyplot = matplotlib.rcParams.copy(), "matplotlib.pyplot" in sys.modules
    figure = result.plot()
    assert isinstance(figure, Figure)
    assert any(axes.has_data() for axes in figure.axes)
    assert figure._repr_png_().startswith(b"\x89PNG")
    assert figure.canvas.manager is None
    assert (dict.items(matplotlib.rcParams), "matplotlib.pyplot" in sys.modules) == (dict.items(settings), had_pyplot)
