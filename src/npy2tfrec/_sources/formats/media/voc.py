"""Pascal VOC: an XML file for each image, in Annotations/ or beside the image."""

import math
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from ...._errors import SourceError
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...._wording import counted, listed, option, quoted
from ...discovery.file_set import FileSet
from ...discovery.layouts.layout import is_media
from .annotations import AnnotatedBox, AnnotatedImage, annotated_table, box_around_turned, decode_text, parse_number
from .paths import SKIP_HINT, locate_inside, missing_file
from .table import MediaTable
from .voc_splits import splits_of_annotations

_LARGEST_XML_BYTES = 16 << 20
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_IMAGE_FOLDERS = ("JPEGImages", "images")
_DECLARED_ENCODING = re.compile(rb"""<\?xml[^>]*encoding\s*=\s*["']([\w.-]+)""")


class _AnnotationFile(NamedTuple):
    """The XML file of one image, and the split that it is in."""

    entry: Entry
    split: str | None


def open_voc(files: FileSet, name: str | None, options: Options) -> MediaTable:
    """Open the annotations in a folder as a table, in which their images are the column `name`."""
    root = files.root
    xml_files = files.with_role("voc")
    image_folder, image_files = _list_image_folder(root, files.entries, options)
    split_of, notes = splits_of_annotations(root, xml_files, options)
    annotations = [_AnnotationFile(file, split) for file, split in split_of.items()]
    finder = _ImageFinder(image_folder, image_files)
    images = root.map_in_parallel(lambda annotation: _read_annotation(annotation, finder, options), annotations)

    used = {image.entry for image in images}
    unused = [entry.location.name for entry in finder.all_images() if entry not in used]
    if unused:
        notes.append(Note(f"Skipped {counted(len(unused), 'image')} without an annotation: {listed(unused, 3)}."))

    source = annotated_table(str(root), name or "image", images, options, flag_name="difficult")
    source.format = "voc"
    source.notes = [*notes, *source.notes]
    return source


def _list_image_folder(
    root: Location, root_files: Sequence[Entry], options: Options
) -> tuple[Location, Sequence[Entry]]:
    """Return the folder that holds the images, and all the files in it."""
    if options.image_dir:
        folder = locate(options.image_dir)
    elif any(map(is_media, root_files)):
        return root, root_files
    else:
        beside_root = (root.absolute().parent / name for name in _IMAGE_FOLDERS)
        folder = next((folder for folder in beside_root if folder.entry()), root)
    return folder, folder.entries(recursive=True)


def _stem(file: Location) -> str:
    """Return a file's name without its extension."""
    return posixpath.splitext(file.name)[0]


class _ImageFinder:
    """The images in a folder, by their names.

    An annotation's image is named like the annotation, or as its <filename> says. Its <path> is of no use, since that
    is a path on the labeller's machine.
    """

    def __init__(self, folder: Location, files: Sequence[Entry]) -> None:
        self._folder = folder.absolute()
        self._images_by_stem: dict[str, list[Entry]] = {}
        for file in files:
            # VOC has masks with the names of its images, in SegmentationClass/ and SegmentationObject/.
            if is_media(file) and not file.location.parent.name.startswith("Segmentation"):
                self._images_by_stem.setdefault(_stem(file.location), []).append(file)

    def all_images(self) -> list[Entry]:
        return [image for images in self._images_by_stem.values() for image in images]

    def find(self, annotation: Location, filename: str) -> Entry:
        """Return an annotation's image, or a `missing_file`. It is an error if several fit equally well."""
        named_file = locate_inside(self._folder, filename or annotation.name, str(annotation))
        # The <filename> may lack its extension, and have a dot of its own.
        stems = dict.fromkeys([_stem(annotation), _stem(named_file), named_file.name])
        candidates = [image for stem in stems for image in self._images_by_stem.get(stem, ())]
        if not candidates:
            return missing_file(named_file)
        if len(candidates) == 1:
            return candidates[0]

        scores = [_match_score(image.location, annotation, named_file) for image in candidates]
        best_score = max(scores)
        best = [image for image, score in zip(candidates, scores, strict=True) if score == best_score]
        if len(best) > 1:
            raise SourceError(
                f"The image of {annotation} could be {best[0].location} or {best[1].location}.",
                f"Name the folder of the images with {option('image_dir')}, or move one of them away.",
            )
        return best[0]


def _match_score(image: Location, annotation: Location, named_file: Location) -> tuple[int, bool, bool]:
    """Rank an image, higher being better, by how many folder names it shares with an annotation.

    A tie goes to an image in the usual place, since other folders hold previews, and then to one whose name matches
    both the annotation's <filename> and the annotation file's own stem.
    """
    annotation_folders = annotation.parent.absolute().path.split("/")
    image_folders = image.parent.absolute().path.split("/")
    shared_folders = [name for name in annotation_folders if name in image_folders and name != "Annotations"]
    is_in_usual_place = image.parent.name in _IMAGE_FOLDERS or image_folders == annotation_folders
    has_both_names = image.name == named_file.name and _stem(named_file) == _stem(annotation)
    return len(shared_folders), is_in_usual_place, has_both_names


def _read_annotation(annotation: _AnnotationFile, finder: _ImageFinder, options: Options) -> AnnotatedImage:
    """Read an XML file, and find its image."""
    file = annotation.entry.location
    try:
        document = _parse_xml(annotation.entry, options)
        image = finder.find(file, _text(document, "filename"))
        width = parse_number(_text(document, "size/width") or "0")
        height = parse_number(_text(document, "size/height") or "0")
        boxes = [_read_box(element) for element in document.findall("object")]
    except (ValueError, LookupError, expat.ExpatError) as error:
        raise SourceError(f"{file} cannot be read as Pascal VOC: {error}.", "Correct or remove it.") from None
    is_missing = not image.modified_ns  # `missing_file` gives the time 0.
    if is_missing and options.on_error != "skip":
        raise SourceError(
            f"{file} has no image: {quoted(image.location.name)} was not found.",
            f"Say where the images are with {option('image_dir')}, or {SKIP_HINT}",
        )
    return AnnotatedImage(image, image.location.name, annotation.split, (width, height), boxes)


def _read_box(element: ElementTree.Element) -> AnnotatedBox:
    is_difficult = _text(element, "difficult").lower() in ("1", "true")
    return AnnotatedBox(_read_corners(element), _required_text(element, "name"), is_difficult)


def _read_corners(element: ElementTree.Element) -> Sequence[float]:
    """Return an object's box, or the box around it if it is turned as roLabelImg or CVAT writes that."""
    if element.find("bndbox") is None and element.find("robndbox") is not None:
        fields = ("cx", "cy", "w", "h", "angle")
        x, y, width, height, radians = (parse_number(_required_text(element, f"robndbox/{name}")) for name in fields)
        return box_around_turned((x - width / 2, y - height / 2, x + width / 2, y + height / 2), math.degrees(radians))
    corners = [parse_number(_required_text(element, f"bndbox/{corner}")) for corner in _CORNERS]
    degrees = _text(element, "attributes/attribute[name='rotation']/value")
    return box_around_turned(corners, parse_number(degrees or 0))


def _decode_xml(file: Location, options: Options) -> str:
    """Return an XML file as text, since Expat cannot decode encodings such as GB2312 and Shift JIS."""
    content = file.read_bytes()
    declaration = _DECLARED_ENCODING.match(content)
    declared = declaration[1].decode().lower() if declaration else "utf-8"
    if content.startswith(b"<\0"):
        declared = "utf-16-le"
    elif content.startswith(b"\0<"):
        declared = "utf-16-be"
    elif declared in ("gb2312", "gbk"):  # Files that declare these often use the characters of their successor.
        declared = "gb18030"
    return decode_text(content, file, options.encoding or declared)


def _parse_xml(file: Entry, options: Options) -> ElementTree.Element:
    """Return a file's <annotation> element. Expat is used directly, since only it can refuse entities."""

    def refuse_entities(*_: object) -> None:
        raise ValueError("it declares XML entities, which are never expanded")

    if file.size_bytes > _LARGEST_XML_BYTES:
        raise ValueError("it is over 16 MiB")
    if not file.size_bytes:
        raise ValueError("it is empty")
    builder = ElementTree.TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entities
    parser.SkippedEntityHandler = refuse_entities
    is_final = True
    parser.Parse(_decode_xml(file.location, options), is_final)
    document = builder.close()
    if document.tag != "annotation":
        raise ValueError(f"it starts with {quoted(document.tag)}")
    return document


def _text(element: ElementTree.Element, path: str) -> str:
    """Return the trimmed text at a path below an element. It is empty if there is no such path."""
    return element.findtext(path, default="").strip()


def _required_text(element: ElementTree.Element, path: str) -> str:
    text = _text(element, path)
    if not text:
        raise ValueError(f"an object has no {path}")
    return text
