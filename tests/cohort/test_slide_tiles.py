import json

import pytest

from histofuse.cohort.slides import slide_tiles
from histofuse.errors import DataError
from tests.slide_files import stained_patch, write_slide

OFFSET = (1130, 750)


def ring(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom], [left, top]]


def feature(name, coordinates, kind="Polygon", **properties):
    classification = {"classification": {"name": name}} if name else {}
    return {
        "type": "Feature",
        "geometry": {"type": kind, "coordinates": coordinates},
        "properties": {"objectType": "annotation", **classification, **properties},
    }


@pytest.fixture(scope="module")
def slide(tmp_path_factory):
    """Five by three tiles of tissue, in a scan region that is offset."""
    path = tmp_path_factory.mktemp("slides") / "slide.scn"
    return write_slide(path, (800, 400), {(0, 0): stained_patch((300, 500))}, offset=OFFSET)


@pytest.fixture
def drawn(slide, tmp_path):
    """The first letter of each tile's label, as rows of text."""

    def letters(document, **options):
        (tmp_path / "a.geojson").write_text(document if isinstance(document, str) else json.dumps(document))
        grid = [["."] * 5 for _ in range(3)]
        for ref, label in slide_tiles(slide, shape=(100, 100), mpp=0.5, annotations=tmp_path / "a.geojson", **options):
            grid[(ref.region.y - OFFSET[1]) // 100][(ref.region.x - OFFSET[0]) // 100] = label[0]
        return ["".join(row) for row in grid]

    return letters


def test_one_label_goes_to_every_tissue_tile(slide):
    tiles = slide_tiles(slide, shape=(100, 100), mpp=0.5, label="benign")
    assert [label for _, label in tiles] == ["benign"] * 15
    assert tiles[0][0].region == (*OFFSET, 100, 100, (100, 100))


def test_holes_and_multipolygons_count_from_the_scan_region(drawn):
    features = [
        feature("Tumor", [ring(0, 0, 300, 300), ring(100, 100, 200, 200)]),
        feature("Stroma", [[ring(340, 0, 800, 100)], [ring(360, 200, 800, 400)]], "MultiPolygon"),
        feature(None, [ring(0, 0, 800, 400)]),
        feature("Point", [450, 150], "Point"),
    ]
    assert drawn({"type": "FeatureCollection", "features": features}) == ["TTTSS", "T.T..", "TTT.S"]


@pytest.mark.parametrize("kind", ["Detection", "Cell", "Tile"])
def test_objects_that_nobody_drew_are_not_labels_in_any_qupath_release(drawn, kind):
    found = feature("Stroma", [ring(300, 100, 400, 200)], objectType=None)
    for marked in (
        found | {"properties": found["properties"] | {"objectType": kind.lower()}},
        found | {"properties": found["properties"] | {"object_type": kind.lower()}},
        found | {"id": f"Path{kind}Object"},
    ):
        assert drawn([feature("Tumor", [ring(0, 0, 100, 100)]), marked]) == ["T....", ".....", "....."]


def test_a_region_inside_another_wins_and_a_disputed_tile_is_left_out(drawn):
    features = [
        feature("Tumor", [ring(0, 0, 400, 300)]),
        feature("Necrosis", [ring(100, 100, 200, 200)]),
        feature("Stroma", [ring(300, 0, 500, 100)]),
    ]
    assert drawn(features) == ["TTT.S", "TNTT.", "TTTT."]


def test_a_label_goes_to_the_tiles_that_no_annotation_touches(drawn):
    assert drawn(feature("Tumor", [ring(0, 0, 130, 200)]), label="benign") == ["T.bbb", "T.bbb", "bbbbb"]


def test_an_outline_that_crosses_itself_is_mended(drawn):
    bow_tie = [[0, 0], [500, 300], [500, 0], [0, 300], [0, 0]]
    assert drawn([feature("Tumor", [bow_tie])]) == ["T...T", "TT.TT", "T...T"]


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("<xml/>", "not valid GeoJSON"),
        ("[1]", "not valid GeoJSON"),
        ([feature("Tumor", [[[0, 0]]])], "not valid GeoJSON"),
        ([feature("Tumor", [ring(0, 0, 1, 1)], "Circle")], "not valid GeoJSON"),
        ([feature(None, [ring(0, 0, 300, 300)])], "no classified region"),
        ([feature("Tumor", [ring(5000, 0, 6000, 300)])], "belongs to this slide"),
    ],
)
@pytest.mark.parametrize("label", [None, "benign"])
def test_useless_annotations_are_refused(drawn, document, cause, label):
    with pytest.raises(DataError, match=cause):
        drawn(document, label=label)


def test_a_slide_with_no_label_or_no_tissue_is_refused(tmp_path):
    empty = write_slide(tmp_path / "empty.tif", (512, 512))
    with pytest.raises(DataError, match="neither a label nor annotations"):
        slide_tiles(empty, shape=(100, 100), mpp=0.5)
    with pytest.raises(DataError, match="no tile with tissue"):
        slide_tiles(empty, shape=(100, 100), mpp=0.5, label="benign")


def test_qupaths_ignored_classes_are_not_learned(drawn):
    features = [
        feature("Region*", [ring(0, 0, 800, 400)]),
        feature("Ignore*", [ring(200, 0, 400, 100)]),
        feature("Tumor", [ring(0, 0, 100, 200)]),
        feature("Tumor", [ring(0, 0, 100, 100)]),
        feature("tumor", [ring(0, 100, 100, 300)]),
    ]
    assert drawn(features, label="benign") == ["Tb..b", "Tbbbb", "Tbbbb"]
    assert drawn(features[:2], label="benign") == ["bb..b", "bbbbb", "bbbbb"]
    assert drawn([], label="benign") == ["bbbbb"] * 3


@pytest.mark.parametrize(
    ("doubtful", "cause"),
    [
        (feature(None, [ring(200, 0, 400, 200)]), "would become 'benign'"),
        (feature("Tumor", ring(200, 0, 400, 200), "LineString"), "would become 'benign'"),
        (feature("Tumor", [ring(5000, 0, 6000, 300)]), "outside the slide"),
    ],
)
def test_an_outline_that_cannot_be_used_does_not_leave_its_tiles_to_the_label(drawn, doubtful, cause):
    with pytest.raises(DataError, match=cause):
        drawn([feature("Tumor", [ring(0, 0, 100, 100)]), doubtful], label="benign")
