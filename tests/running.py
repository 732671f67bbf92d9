"""Ways to run the product as a user does."""

import csv
import os
import subprocess
import sys

COMMAND = [sys.executable, "-m", "histofuse"]


def run(*arguments, env=None, **options):
    environment = os.environ | {name: str(value) for name, value in (env or {}).items()}
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, env=environment, **options)


def run_after(preamble, *arguments, epilogue="", **options):
    """The command line, in a process that first runs some Python."""
    program = f"{preamble}\nfrom histofuse.cli import main\ntry:\n    main()\nfinally:\n    {epilogue or 'pass'}"
    return subprocess.run(
        [sys.executable, "-c", program, *map(str, arguments)], capture_output=True, text=True, **options
    )


def modules_after(*arguments):
    """The top-level modules that a successful command imported."""
    done = run_after("import sys", *arguments, epilogue="print(*{name.split('.')[0] for name in sys.modules})")
    assert done.returncode == 0, done.stderr
    return set(done.stdout.splitlines()[-1].split())


def write_table(path, rows, header=("path", "label", "patient")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def rows_of(files):
    """Table rows for files that lie as class/patient/image."""
    return [(file, file.parts[-3], file.parts[-2]) for file in files]
