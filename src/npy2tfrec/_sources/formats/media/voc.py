"""Pascal VOC: an XML file for each image, in Annotations/ or beside the image."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple
from xml.etree import ElementTree
from xml.parsers import expat

from ...._errors import SourceError
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...._wording import counted, listed, option, quoted
from ...discovery.file_set import FileSet
from ...discovery.layouts.layout import is_media
from ...discovery.paths import names_below
from ...discovery.splits import declared_splits
from .annotations import AnnotatedBox, AnnotatedImage, annotated_table, parse_number
from .paths import SKIP_HINT, locate_inside, missing_file
from .table import MediaTable

_LARGEST_XML_BYTES = 16 << 20
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


class _AnnotationFile(NamedTuple):
    """The XML file of one image, and the split that it is in."""

    entry: Entry
    split: str | None


def open_voc(files: FileSet, name: str | None, options: Options) -> MediaTable:
    """Open the annotations in a folder as a table, in which their images are the column `name`."""
    root = files.root
    xml_files = files.with_role("voc")
    image_folder, image_files = _list_image_folder(root, files.entries, options)
    annotations = _assign_splits(root, xml_files, options)
    finder = _ImageFinder(image_folder, image_files)
    images = root.map_in_parallel(lambda annotation: _read_annotation(annotation, finder, options), annotations)

    notes = []
    unlisted_count = len(xml_files) - len(annotations)
    if unlisted_count:
        notes.append(Note(f"Passed over {counted(unlisted_count, 'annotation')} that ImageSets/Main does not list."))
    used = {image.entry for image in images}
    unused = [entry.location.name for entry in finder.all_images() if entry not in used]
    if unused:
        notes.append(Note(f"Passed over {counted(len(unused), 'image')} without an annotation: {listed(unused, 3)}."))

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
        beside_root = root.absolute().parent / "JPEGImages"
        folder = beside_root if beside_root.entry() else root
    return folder, folder.entries(recursive=True)


def _assign_splits(root: Location, files: Sequence[Entry], options: Options) -> list[_AnnotationFile]:
    """Return each file with its split: by the lists in ImageSets/Main, or else by the name of its folder.

    If there are such lists, the files that they omit are left out.
    """
    subfolders = ["/".join(names_below(file, root)[:-1]) for file in files]
    folder_splits = declared_splits(subfolders, [file.location for file in files], options)
    split_by_stem = {} if options.merges_splits else _read_split_lists(root)
    if split_by_stem:
        annotations = [_AnnotationFile(file, split_by_stem.get(_stem(file.location))) for file in files]
        return [annotation for annotation in annotations if annotation.split]
    if folder_splits:
        return [_AnnotationFile(file, split) for file, split in zip(files, folder_splits, strict=True)]
    return [_AnnotationFile(file, split=None) for file in files]


def _read_split_lists(root: Location) -> dict[str, str]:
    """Return the split of each name that ImageSets/Main lists, or nothing unless it lists at least two splits."""
    list_files = {split: root / f"ImageSets/Main/{split}.txt" for split in ("train", "val", "test")}
    list_entries = {split: file.entry() for split, file in list_files.items()}
    existing = {split: entry.location for split, entry in list_entries.items() if entry}
    if len(existing) < 2:
        return {}
    split_by_stem: dict[str, str] = {}
    for split, file in existing.items():
        for stem in _read_lines(file):
            first_split = split_by_stem.setdefault(stem, split)
            if first_split != split:
                raise SourceError(
                    f"{file} lists {quoted(stem)}, and so does {first_split}.txt.",
                    f"Mend the lists, or ignore them with {Check.DECLARED_SPLITS.override}.",
                )
    return split_by_stem


def _read_lines(file: Location) -> list[str]:
    """Return the lines of a text file that are not blank, trimmed."""
    text = file.read_bytes().decode("utf-8-sig", "replace")
    return [line.strip() for line in text.split("\n") if line.strip()]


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
        """Return an annotation's image, or a `missing_file`. Raise `ValueError` if several fit equally well."""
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
            raise ValueError(f"its image could be {best[0].location} or {best[1].location}")
        return best[0]


def _match_score(image: Location, annotation: Location, named_file: Location) -> tuple[int, bool]:
    """Rank an image, higher being better, by how many folder names it shares with an annotation.

    A tie goes to an image whose name matches both the annotation's <filename> and the annotation file's own stem.
    """
    annotation_folders = annotation.parent.absolute().path.split("/")
    image_folders = image.parent.absolute().path.split("/")
    shared_folders = [name for name in annotation_folders if name in image_folders]
    has_both_names = image.name == named_file.name and _stem(named_file) == _stem(annotation)
    return len(shared_folders), has_both_names


def _read_annotation(annotation: _AnnotationFile, finder: _ImageFinder, options: Options) -> AnnotatedImage:
    """Read an XML file, and find its image."""
    file = annotation.entry.location
    try:
        document = _parse_xml(annotation.entry)
        image = finder.find(file, _text(document, "filename"))
        width = parse_number(_text(document, "size/width") or "0")
        height = parse_number(_text(document, "size/height") or "0")
        boxes = [_read_box(element) for element in document.findall("object")]
    except (ValueError, LookupError, expat.ExpatError) as error:
        raise SourceError(f"{file} cannot be read as Pascal VOC: {error}.", "Mend or remove it.") from None
    is_missing = not image.modified_ns  # `missing_file` gives the time 0.
    if is_missing and options.on_error != "skip":
        raise SourceError(
            f"{file} has no image: {quoted(image.location.name)} was not found.",
            f"Say where the images are with {option('image_dir')}, or {SKIP_HINT}",
        )
    return AnnotatedImage(image, image.location.name, annotation.split, (width, height), boxes)


def _read_box(element: ElementTree.Element) -> AnnotatedBox:
    corners = [parse_number(_required_text(element, f"bndbox/{corner}")) for corner in _CORNERS]
    is_difficult = _text(element, "difficult").lower() in ("1", "true")
    return AnnotatedBox(corners, _required_text(element, "name"), is_difficult)


def _parse_xml(file: Entry) -> ElementTree.Element:
    """Return a file's <annotation> element. Expat is used directly, since only it can refuse entities."""

    def refuse_entities(*_: object) -> None:
        raise ValueError("it declares XML entities, which are never expanded")

    if file.size_bytes > _LARGEST_XML_BYTES:
        raise ValueError("it is over 16 MiB")
    builder = ElementTree.TreeBuilder()
    parser = expat.ParserCreate()
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = refuse_entities
    parser.SkippedEntityHandler = refuse_entities
    is_final = True
    parser.Parse(file.location.read_bytes(), is_final)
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
