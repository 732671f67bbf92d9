"""Parsing XML that a user was given by someone else."""

from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat


def parse_xml(content: bytes | str) -> Element:
    """The root element, with no prefixes in its tags. Raises ValueError if it is invalid or declares entities."""

    def refuse_entity(name: str, *_: object) -> None:
        raise ValueError(f"it declares the entity '{name}', and entities are not expanded")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.EntityDeclHandler = refuse_entity
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.rpartition(":")[2], attributes)
    parser.EndElementHandler = lambda tag: builder.end(tag.rpartition(":")[2])
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        raise ValueError(str(error)) from error
    return builder.close()
