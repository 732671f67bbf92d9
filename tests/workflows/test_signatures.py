"""One declaration gives an option its keyword, its help, its check and its flag."""

import inspect
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import histofuse
from histofuse.cli.commands import app
from histofuse.errors import OptionError
from histofuse.workflows.declarations import OPTIONS, declared
from histofuse.workflows.options import command_line


@pytest.mark.parametrize("command", OPTIONS)
def test_each_keyword_is_in_the_signature_and_the_docstring_and_has_a_flag(command):
    function, flags = (
        getattr(histofuse, command),
        {own.name: own.opts for own in get_command(app).commands[command].params},
    )
    parameters = inspect.signature(function).parameters
    for name, parameter in parameters.items():
        assert parameter.kind != parameter.VAR_KEYWORD
        assert parameter.annotation is not parameter.empty
        assert f"\n{name} : " in function.__doc__
    for name, one in declared(OPTIONS[command]).items():
        assert parameters[name].default == one.option.default
        assert flags.get(name) == (None if one.option.python_only else [one.flag])
        with pytest.raises(OptionError, match=f"^{name} is <object"):
            function(**{name: object()})


def test_a_reports_command_gives_the_call_back(monkeypatch):
    options = {
        "settings": {"learner.C": 4, "two_stage": True},
        "columns": {"patient": "Case ID"},
        "split_files": ["a b.txt", "c.txt"],
        "group": "site",
        "bag": "slide",
        "stress": True,
        "mpp": 0.5,
        "out": Path("my report"),
    }

    def evaluate(data, **given):
        raise LookupError(data, given)

    monkeypatch.setattr(histofuse, "evaluate", evaluate)
    with pytest.raises(LookupError) as called:
        app(shlex.split(command_line("evaluate", ["cases.csv"], options))[1:], standalone_mode=False)
    assert called.value.args == ("cases.csv", options)


def test_none_means_the_default_and_a_misspelling_gets_a_suggestion(synthetic_files):
    found = histofuse.features(synthetic_files[0], "hu", channels=None, device=None, out=None)
    assert found.names == histofuse.features(synthetic_files[0], "hu").names
    with pytest.raises(OptionError, match="Did you mean 'folds'"):
        histofuse.evaluate("cases.csv", fold=3)


def test_mypy_checks_the_keywords(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "use.py").write_text("""import histofuse
histofuse.evaluate("cases.csv", "default", folds=3, group="site", out="report", workers=None)
histofuse.evaluate("cases.csv", fold=3)
histofuse.evaluate("cases.csv", folds="3")
histofuse.predict("m.hfm", "a.png", folds=3)
histofuse.evalute("cases.csv")
""")
    # Reading the other layers would only take time.
    (tmp_path / "mypy.ini").write_text(f"""[mypy]
mypy_path = {Path(histofuse.__file__).parents[1]}
no_site_packages = True
follow_imports = silent
[mypy-histofuse.*]
follow_imports = skip
[mypy-histofuse,histofuse.workflows.*]
follow_imports = silent
""")
    said = subprocess.run([sys.executable, "-m", "mypy", "use.py"], cwd=tmp_path, capture_output=True, text=True).stdout
    errors = re.findall(r"use.py:(\d+): error: .*\[(.*)\]$", said, re.MULTILINE)
    assert errors == [("3", "call-arg"), ("4", "arg-type"), ("5", "call-arg"), ("6", "attr-defined")], said
