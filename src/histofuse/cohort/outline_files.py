"""The outlines in a file of QuPath's GeoJSON, ASAP's XML or Aperio's XML, which may be zipped or gzipped."""

import gzip
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry import shape

from histofuse.errors import DataError
from histofuse.images.discovery import is_hidden_name
from histofuse.images.plain_xml import parse_xml
from histofuse.progress import log

Outline = tuple[str, Any]  # a class, which may be empty, and a valid shape

MOST_BYTES = 2_000_000_000
ADVICE = (
    "In QuPath, classify the annotations and choose File > Export objects as GeoJSON. "
    "In ASAP, put them in named groups, and in ImageScope, name their layers."
)
# As QuPath has named them since 0.3, and in 0.2. Tiles may be an imported map: a model's own answers.
_NOT_ANNOTATIONS = re.compile(r"(path)?(detection|cell|tile|tma_?core|root)(object)?", re.IGNORECASE)
_CAMELYON_TUMOUR, _EXCLUSIONS = ("_0", "_1"), ("_2", "exclusion")
_NO_CLASS = re.compile(r"|description|layer ?\d+", re.IGNORECASE)  # what ImageScope fills in by itself
_RECTANGLE, _ELLIPSE, _ARROW, _RULER = "1234"
_XML_START = re.compile(rb"[\xef\xbb\xbf\xff\xfe\0\s]*<")
_BAD_CONTENT = (ValueError, TypeError, LookupError, AttributeError, RuntimeError, shapely.errors.ShapelyError)


def read_outlines(path: Path, origin: tuple[int, int] = (0, 0)) -> list[Outline]:
    """Each outline's class and shape, in pixels from `origin`, the corner of the slide's scan region."""
    try:
        content = _unpacked(path)
        if not _XML_START.match(content):
            return list(_qupath(json.loads(content), path))
        root = parse_xml(content)
        if root.tag == "ASAP_Annotations":  # it counts from the corner of the whole slide
            return [(name, affinity.translate(own, -origin[0], -origin[1])) for name, own in _asap(root)]
        if root.tag == "Annotations":
            return [outline for layer in root.findall("Annotation") for outline in _aperio(layer)]
        raise ValueError(f"its root is <{root.tag}>")
    except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise DataError(f"cannot unpack the annotations {path} ({error}). Export them again.") from error
    except OSError as error:
        raise DataError(f"cannot read the annotations {path}: {error.strerror}. Check the path.") from error
    except _BAD_CONTENT as error:
        raise DataError(f"{path} is not valid GeoJSON, ASAP XML or Aperio XML ({error}). {ADVICE}") from error


def _unpacked(path: Path) -> bytes:
    with path.open("rb") as file:
        magic = file.peek(2)[:2]
        stream: Any = gzip.open(file) if magic == b"\x1f\x8b" else file  # noqa: SIM115
        if magic == b"PK":
            archive = zipfile.ZipFile(file)
            names = [name for name in archive.namelist() if not any(map(is_hidden_name, name.split("/")))]
            if len(names := [name for name in names if name.lower().endswith(("json", ".xml"))]) != 1:
                raise DataError(f"{path} holds {len(names)} GeoJSON or XML files. Give the one of this slide alone.")
            stream = archive.open(names[0])
        content = bytearray()
        while part := stream.read(1 << 24):
            content += part
            if len(content) > MOST_BYTES:
                raise DataError(f"{path} holds over {MOST_BYTES:,} bytes. Export the annotations without the cells.")
    return bytes(content)


def _qupath(document: Any, path: Path) -> Iterator[Outline]:
    elsewhere = 0
    for feature in _features(document if isinstance(document, list) else document.get("features", [document])):
        properties, geometry = feature.get("properties") or {}, feature.get("geometry")
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        if not geometry or _NOT_ANNOTATIONS.fullmatch(str(kind)):
            continue
        if any((geometry.get("plane") or {}).get(axis) for axis in "zt"):
            elsewhere += 1
        else:
            yield _class_name(properties.get("classification")), _mended(shape(geometry))
    if elsewhere:
        log.warning("%s: outlines on other z-planes or time points label nothing (%d).", path, elsewhere)


def _features(features: Iterable[Any]) -> Iterator[Any]:
    """Each object, and those nested in it: a TMA core may hold annotations."""
    for feature in features:
        yield feature
        yield from _features((feature.get("properties") or {}).get("childObjects", ()))


def _class_name(classification: Any) -> str:
    """QuPath writes a class as {"name": …}, and a derived one as {"names": […]}."""
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    return str(classification or "").strip()


def _asap(root: Element) -> list[Outline]:
    """The class is the group. Camelyon16's groups _0 and _1 are tumour, and _2 is cut out of them."""
    outlines, holes = [], []
    for annotation in root.iter("Annotation"):
        if annotation.get("Type") in ("Dot", "PointSet", "Measurement"):
            continue
        group = annotation.get("PartOfGroup", "").strip()
        area = _enclosed(_points(sorted(annotation.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))))
        if group.lower() in _EXCLUSIONS:
            holes.append(area)
        else:
            outlines.append(("Tumor" if group in _CAMELYON_TUMOUR else "" if group == "None" else group, area))
    return _without(outlines, holes)


def _aperio(layer: Element) -> list[Outline]:
    """The regions of one layer, less its negative ones. Those of an analysis repeat the ones that were drawn."""
    outlines, holes = [], []
    for region in layer.iterfind("Regions/Region"):
        kind = region.get("Type")
        if kind in (_ARROW, _RULER) or region.get("InputRegionId", "0") != "0":
            continue
        points = _points(region.iterfind("Vertices/*"))
        if kind == _ELLIPSE and len(points) in (2, 4):  # the corners of its box
            circle = shapely.Point(points.mean(axis=0)).buffer(0.5)
            area = affinity.scale(circle, *np.ptp(points, axis=0))
        elif kind == _RECTANGLE and len(points) == 2:
            area = shapely.box(*points.ravel())
        else:
            area = _enclosed(points)
        if region.get("NegativeROA") == "1":
            holes.append(area)
        else:
            outlines.append((_aperio_class(layer, region), area))
    return _without(outlines, holes)


def _aperio_class(layer: Element, region: Element) -> str:
    """ImageScope has no classes, so people keep them in any of these places."""

    def attributes(element: Element, part: str) -> list[str]:
        return [own.get(part, "") for own in element.iterfind("Attributes/Attribute")]

    texts = [layer.get("Name", ""), *attributes(region, "Value"), region.get("Text", "")]
    texts += [*attributes(layer, "Value"), *attributes(layer, "Name")]
    return next((text for text in map(str.strip, texts) if not _NO_CLASS.fullmatch(text)), "")


def _points(vertices: Iterable[Element]) -> Any:
    """Some computers' regional settings give a decimal comma."""
    points = np.array([[float(own.attrib[axis].replace(",", ".")) for axis in "XY"] for own in vertices])
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a number")
    return points.reshape(-1, 2)


def _without(outlines: list[Outline], holes: list[Any]) -> list[Outline]:
    """Cut the holes out of the outlines, except out of an island that was drawn within a hole."""
    tree = shapely.STRtree(holes)

    def cut(area: Any) -> Any:
        met = [hole for hole in tree.geometries[tree.query(area)] if not hole.contains_properly(area)]
        return area.difference(shapely.union_all(met)) if met else area

    return [(name, cut(area)) for name, area in outlines]


def _mended(geometry: Any) -> Any:
    """A valid shape. A freehand outline often crosses itself."""
    if geometry.is_valid:
        return geometry
    if geometry.geom_type == "Polygon":
        outer, *holes = (_enclosed(shapely.get_coordinates(ring)) for ring in shapely.get_rings(geometry))
        return outer.difference(shapely.union_all(holes)) if holes else outer
    if geometry.geom_type in ("MultiPolygon", "GeometryCollection"):
        return shapely.union_all([_mended(part) for part in geometry.geoms])
    return shapely.make_valid(geometry)


def _enclosed(points: Any) -> Any:
    """All that a closed stroke winds around, however many times. Without an inside, the line or point itself."""
    if len(np.unique(points, axis=0)) < 2:
        return shapely.multipoints(points) if len(points) else shapely.Point()
    ring = np.vstack([points, points[:1]])
    if len(ring) > 3 and (polygon := shapely.Polygon(ring)).is_valid:
        return polygon
    stroke = shapely.LineString(ring)
    faces = shapely.get_parts(shapely.polygonize([shapely.unary_union(stroke)]))
    inside = [face for face in faces if _winding(ring, face.point_on_surface())]
    return shapely.union_all(inside) if inside else stroke


def _winding(ring: Any, point: Any) -> int:
    """How many times a closed ring goes around a point."""
    angles = np.unwrap(np.arctan2(ring[:, 1] - point.y, ring[:, 0] - point.x))
    return round((angles[-1] - angles[0]) / (2 * np.pi))
