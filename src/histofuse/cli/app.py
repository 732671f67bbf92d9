"""The program: its exit statuses, and how a refusal is shown."""

import gc
import logging
import sys
import warnings

from histofuse.cli.allocator import memory_reused
from histofuse.errors import HistofuseError
from histofuse.learning.allocator import while_training

REFUSED, INTERRUPTED = 2, 130


def main() -> None:
    gc.set_threshold(200_000)  # collecting during the imports would add a third to their time
    while_training.set(memory_reused)
    log = logging.getLogger("histofuse")
    log.setLevel(logging.INFO)
    log.addHandler(logging.StreamHandler())
    log.propagate = False
    logging.getLogger("distributed.client").disabled = True  # it prints tracebacks of a failure that we report
    logging.getLogger("tifffile").disabled = True  # likewise
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    warnings.filterwarnings("ignore", module="PIL")  # a damaged file is reported by name instead
    warnings.filterwarnings("ignore", "Glyph .* missing from")  # the browser draws the text, not Matplotlib
    try:
        from histofuse.cli.commands import app

        app(prog_name="histofuse")
    except KeyboardInterrupt:  # during that import: afterwards Typer ends in the same way
        sys.exit(INTERRUPTED)
    except (HistofuseError, OSError) as error:  # OSError: such as a full disk behind the standard output
        print(f"error: {error}", file=sys.stderr)
        sys.exit(REFUSED)
    except MemoryError:
        print("error: out of memory. Try fewer --workers, a smaller recipe or a larger machine.", file=sys.stderr)
        sys.exit(REFUSED)
    finally:
        gc.freeze()  # nor is a last collection needed
