"""Pascal VOC: an XML file for each image, with corners in pixels counted from 1."""

from contextlib import suppress
from xml.etree import ElementTree

from fedflock.data.catalogue import Catalogue, Sample, Skipped
from fedflock.data.listing import File
from fedflock.data.scene_options import SceneOptions
from fedflock.data.scenes.boxes import Drawn, Sheet, from_pixels, number, stated_size
from fedflock.data.scenes.tree import BadFile, Tree, glance, read_content

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def holds_voc(tree: Tree) -> bool:
    for file in glance(tree.files("xml")):
        with suppress(BadFile):
            content = _without_padding(read_content(file))
            if b"<annotation>" in content or b"<bndbox>" in content or b"<annotation " in content:
                return True
    return False


def read_voc(tree: Tree, _: SceneOptions) -> Catalogue:
    annotations, skipped = tree.pair(tree.files("xml"))
    sheets = []
    for image in tree.images:
        if not (file := annotations.get(image)):
            skipped.append(Skipped(image.relative, "no XML file of that name"))
            continue
        try:
            sheets.append(_read_sheet(image, file))
        except BadFile as error:
            skipped.append(Skipped(file.relative, f"{error}; its image is left out"))
    return from_pixels(tree, "Pascal VOC boxes", sheets, skipped)


def _read_sheet(image: File, file: File) -> Sheet:
    content = read_content(file)
    if b"<!ENTITY" in _without_padding(content):
        raise BadFile("declares XML entities, which are not expanded")
    try:
        root = ElementTree.fromstring(content.lstrip())
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise BadFile(f"not valid XML ({error})") from None
    if root.tag.rpartition("}")[2] != "annotation":
        raise BadFile("not a VOC <annotation>")
    boxes = [
        _read_box(element, f"{file.relative} object {place}")
        for place, element in enumerate(root.iterfind("{*}object"), start=1)
    ]
    size = stated_size(root.findtext("{*}size/{*}width"), root.findtext("{*}size/{*}height"))
    return Sheet(image, Sample(image.path, ""), boxes, size)


def _read_box(element: ElementTree.Element, where: str) -> Drawn:
    x1, y1, x2, y2 = (number(element.findtext(f"{{*}}bndbox/{{*}}{name}")) for name in _CORNERS)
    if x1 < x2 and y1 < y2:  # A stray click stays empty, rather than becoming one pixel.
        x1, y1 = x1 - 1, y1 - 1
    is_difficult = element.findtext("{*}difficult", "").strip().lower() in ("1", "true")
    return Drawn(where, element.findtext("{*}name", ""), (x1, y1, x2, y2), is_difficult)


def _without_padding(content: bytes) -> bytes:
    """So that markup is found in UTF-16 too."""
    return content.replace(b"\0", b"")
