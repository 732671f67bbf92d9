import gzip
import io
import json
import zipfile
from xml.etree import ElementTree

import pytest

from histofuse.cohort.outline_files import read_outlines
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
        content = document if isinstance(document, str | bytes) else json.dumps(document)
        (tmp_path / "a.geojson").write_bytes(content if isinstance(content, bytes) else content.encode())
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
        (feature(None, [ring(200, 0, 400, 200)]), "would count as not drawn"),
        (feature("Tumor", ring(200, 0, 400, 200), "LineString"), "would count as not drawn"),
        (feature("Tumor", [ring(5000, 0, 6000, 300)]), "outside the slide"),
    ],
)
def test_an_outline_that_cannot_be_used_does_not_leave_its_tiles_to_the_label(drawn, doubtful, cause):
    with pytest.raises(DataError, match=cause):
        drawn([feature("Tumor", [ring(0, 0, 100, 100)]), doubtful], label="benign")


def asap(*outlines):
    def annotation(group, points, kind="Polygon"):
        places = [(n, x + OFFSET[0], y + OFFSET[1]) for n, (x, y) in enumerate(points)]
        listed = "".join(f'<Coordinate Order="{n}" X="{x},0" Y="{y}"/>' for n, x, y in places[::2] + places[1::2])
        return f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>{listed}</Coordinates></Annotation>'

    annotations = "".join(annotation(*own) for own in outlines)
    return f"<ASAP_Annotations><Annotations>{annotations}</Annotations></ASAP_Annotations>"


def region(points, marks="", inside=""):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f"<Region {marks}>{inside}<Vertices>{vertices}</Vertices></Region>"


def layer(name, *regions, inside=""):
    return f'<Annotation Name="{name}">{inside}<Regions>{"".join(regions)}</Regions></Annotation>'


def aperio(*layers):
    return f"<Annotations>{''.join(layers)}</Annotations>"


def attribute(name, value):
    return f'<Attributes><Attribute Name="{name}" Value="{value}"/></Attributes>'


def zipped(**members):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.geojson", text)
            archive.writestr(f"__MACOSX/._{name}.geojson", "")
    return content.getvalue()


SQUARE, HOLE = ring(0, 0, 300, 300), ring(100, 100, 200, 200)
WITH_A_HOLE = json.dumps([feature("Tumor", [SQUARE, HOLE])])
NEGATIVE = region(HOLE, 'NegativeROA="1"')


@pytest.mark.parametrize(
    "document",
    [
        gzip.compress(WITH_A_HOLE.encode(), mtime=0),
        zipped(slide=WITH_A_HOLE),
        asap(("Tumor", SQUARE), ("Exclusion", HOLE), ("None", [[450, 50]], "Dot")),
        asap(("_0", SQUARE), ("_2", HOLE), ("None", [[350, 50], [450, 50]], "Measurement")),
        aperio(layer("Tumor", region(SQUARE, 'Text="ask"'), NEGATIVE, region([[350, 50], [450, 50]], 'Type="4"'))),
        aperio(layer("", region(SQUARE, 'Text="Tumor"'), NEGATIVE)).encode("utf-16"),
        aperio(layer("Layer 1", region(SQUARE, inside=attribute("1", "Tumor")), NEGATIVE)),
        aperio(layer("", region(SQUARE), NEGATIVE, inside=attribute("Tumor", ""))),
        aperio(layer("", region([[0, 0], [300, 300]], 'Type="1"'), NEGATIVE, inside=attribute("Description", "Tumor"))),
        aperio(layer("Tumor", region([[-15, -15], [315, 315]], 'Type="2"'), NEGATIVE)),
        [feature("Tumor", [[*SQUARE, *HOLE[::-1], [0, 0]]])],
    ],
    ids=range(11),
)
def test_every_format_gives_the_same_region_and_hole(drawn, document):
    assert drawn(document) == ["TTT..", "T.T..", "TTT.."]
    assert drawn(document, label="benign")[1][1::3] == "bb"


def test_a_negative_region_cuts_only_its_own_layer_and_spares_an_island(drawn):
    tumour = layer("Tumor", region(ring(0, 0, 400, 300)), region(SQUARE, 'NegativeROA="1"'), region(HOLE))
    assert drawn(aperio(tumour, layer("Stroma", region(ring(0, 0, 100, 100))))) == ["S..T.", ".T.T.", "...T."]


def test_a_region_that_is_circled_twice_keeps_its_inside(drawn):
    twice = [*SQUARE[:-1], [0, 5], *ring(10, 10, 290, 290)[:-1], [10, 20], [0, 0]]
    for document in ([feature("Tumor", [twice])], asap(("Tumor", twice)), aperio(layer("Tumor", region(twice)))):
        assert drawn(document) == ["TTT.."] * 3


def test_other_planes_and_tma_cores_label_nothing(drawn, caplog):
    above = feature("Stroma", [ring(300, 0, 500, 300)])
    above["geometry"]["plane"] = {"c": -1, "z": 1, "t": 0}
    core = feature("Stroma", [SQUARE], objectType="tmaCore", childObjects=[feature("Tumor", [HOLE])])
    old_core = feature(None, [SQUARE], objectType=None) | {"id": "TMACoreObject"}
    assert drawn([above, core, old_core], label="benign") == ["bbbbb", "bTbbb", "bbbbb"]
    assert "other z-planes" in caplog.text


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ('<!DOCTYPE a [<!ENTITY name "Tumor">]>' + aperio(layer("&name;", region(SQUARE))), "not expanded"),
        (aperio(layer("Tumor", region([["nan", 0], *SQUARE]))), "not a number"),
        (aperio(layer("", region(SQUARE), inside=attribute("Description", ""))), "no classified region"),
        (asap(("None", SQUARE)), "no classified region"),
        (asap(("Tumor", SQUARE))[:-9], "not valid"),
        (zipped(a=WITH_A_HOLE, b=WITH_A_HOLE), "holds 2"),
        (gzip.compress(WITH_A_HOLE.encode())[:-20], "cannot unpack"),
    ],
    ids=range(7),
)
def test_bad_files_of_outlines_are_refused(drawn, document, cause):
    with pytest.raises(DataError, match=cause):
        drawn(document)


def test_real_outlines_have_their_classes_and_the_areas_that_imagescope_measured(data):
    (file,) = (data / "annotations/aperio").iterdir()
    measured = [float(own.get("Area")) for own in ElementTree.parse(file).iter("Region")]
    names, areas = zip(*read_outlines(file), strict=True)
    assert names == ("CaP", "CaP", "", "")
    assert [area.area for area in areas] == pytest.approx(measured, rel=0.002)
    assert [name for name, _ in read_outlines(data / "annotations/asap/tumor_085.xml")] == ["metastasis"] * 50
