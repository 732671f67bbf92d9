"""Which images of a cohort are copies of one another, identical or near. The search's result is cached."""

import numpy as np
import xxhash

from histofuse.arrays import Indices, Matrix
from histofuse.cohort.duplicates import UNKNOWN
from histofuse.cohort.groups import components, identical_pairs
from histofuse.extraction.blocks import SKETCH
from histofuse.extraction.copies import SEARCH_VERSION, near_copies
from histofuse.extraction.profile import fingerprints, is_blank
from histofuse.extraction.rows import Rows
from histofuse.parallel import one_thread_each
from histofuse.storage import keep, kept


def copy_families(profiles: Matrix, sketches: Rows, groups: Indices) -> Indices:
    """A number above 0 for each image, equal for copies. Blank images are alike without being near copies.

    Near copies are sought only as far as they join `groups`, which must already hold identical images together.
    """
    prints = fingerprints(profiles)
    name = xxhash.xxh3_128_hexdigest(f"{SEARCH_VERSION} {SKETCH.key}".encode() + prints.tobytes() + groups.tobytes())
    if (content := kept("copies", name)) is None:
        searched = np.flatnonzero(~is_blank(profiles))
        with one_thread_each():
            found = near_copies(sketches.matrix, sketches.chosen[searched], groups[searched])
        keep("copies", name, content := searched[found].tobytes())
    near = np.frombuffer(content, np.intp).reshape(-1, 2)
    return UNKNOWN + 1 + components(len(prints), np.vstack([identical_pairs(prints), near]))
