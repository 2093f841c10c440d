"""Pascal VOC: an XML file for each image, in Annotations/ or beside the image."""

import posixpath
from collections.abc import Sequence
from xml.etree import ElementTree
from xml.parsers import expat

from ...._errors import SourceError, counted, listed, option, quoted
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...discovery.images import is_image
from ...discovery.paths import names_below
from ...discovery.splits import declared_splits
from .annotations import Annotated, annotated_table, number
from .paths import SKIP_HINT, inside
from .table import ImageTable

_LARGEST_BYTES = 16 << 20
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def _stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def _parse(file: Entry) -> ElementTree.Element:
    def refuse(*_: object) -> None:
        raise ValueError("it declares XML entities, which are never expanded")

    if file.size_bytes > _LARGEST_BYTES:
        raise ValueError("it is over 16 MiB")
    builder, parser = ElementTree.TreeBuilder(), expat.ParserCreate()
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler, parser.EntityDeclHandler, parser.SkippedEntityHandler = builder.data, refuse, refuse
    parser.Parse(file.location.read_bytes(), True)
    if (root := builder.close()).tag != "annotation":
        raise ValueError(f"it starts with {quoted(root.tag)}")
    return root


def _text(element: ElementTree.Element, path: str, default: str | None = None) -> str:
    if not (text := (element.findtext(path) or "").strip() or default) and default is None:
        raise ValueError(f"an object has no {path}")
    return text or ""


class _Images:
    """An annotation's image has its own name, or the one that it gives. Its <path> is of the labeller's machine."""

    def __init__(self, folder: Location, entries: Sequence[Entry]) -> None:
        self._folder, self._by_stem = folder.absolute(), dict[str, list[Entry]]()
        for entry in entries:
            if is_image(entry) and not entry.location.parent.name.startswith("Segmentation"):
                self._by_stem.setdefault(_stem(entry.location.name), []).append(entry)
        self.all = [entry for own in self._by_stem.values() for entry in own]

    def find(self, file: Location, given: str) -> Entry:
        """Of size 0 if there is none."""
        place = inside(self._folder, given or file.name, str(file))
        stems = dict.fromkeys([_stem(file.name), _stem(place.name), place.name])
        found = [entry for stem in stems for entry in self._by_stem.get(stem, ())]

        def nearness(entry: Entry) -> tuple[int, bool]:
            ours, theirs = (own.parent.absolute().path.split("/") for own in (file, entry.location))
            is_named = entry.location.name == place.name and _stem(place.name) == _stem(file.name)
            return sum(name in theirs for name in ours), is_named

        best = [entry for entry in found if nearness(entry) == max(map(nearness, found))] if len(found) > 1 else found
        if len(best) > 1:
            raise ValueError(f"its image could be {' or '.join(str(entry.location) for entry in best[:2])}")
        return best[0] if best else Entry(place, 0, 0)


def _read(file: Entry, images: _Images, split: str | None, options: Options) -> Annotated:
    try:
        root = _parse(file)
        entry = images.find(file.location, _text(root, "filename", ""))
        width, height = (number(_text(root, f"size/{side}", "0")) for side in ("width", "height"))
        image = Annotated(entry, entry.location.name, split, (width, height))
        for one in root.findall("object"):
            corners = [number(_text(one, f"bndbox/{corner}")) for corner in _CORNERS]
            is_difficult = _text(one, "difficult", "0").lower() in ("1", "true")
            image.boxes.append((corners, _text(one, "name"), is_difficult))
    except (ValueError, LookupError, expat.ExpatError) as error:
        raise SourceError(f"{file.location} cannot be read as Pascal VOC: {error}.", "Mend or remove it.") from None
    if not entry.modified_ns and options.on_error != "skip":
        raise SourceError(
            f"{file.location} has no image: {quoted(entry.location.name)} was not found.",
            f"Say where the images are with {option('image_dir')}, or {SKIP_HINT}",
        )
    return image


def _listed_splits(root: Location) -> dict[str, str]:
    """Each name's split, if ImageSets/Main lists at least two."""
    lists = {s: e for s in ("train", "val", "test") if (e := (root / f"ImageSets/Main/{s}.txt").entry())}
    splits: dict[str, str] = {}
    for split, entry in lists.items() if len(lists) > 1 else ():
        for name in filter(
            None, map(str.strip, entry.location.read_bytes().decode("utf-8-sig", "replace").split("\n"))
        ):
            if splits.setdefault(name, split) != split:
                raise SourceError(
                    f"{entry.location} lists {quoted(name)}, and so does {splits[name]}.txt.",
                    f"Mend the lists, or ignore them with {Check.DECLARED_SPLITS.override}.",
                )
    return splits


def open_voc(
    root: Location, files: Sequence[Entry], entries: Sequence[Entry], name: str, options: Options
) -> ImageTable:
    folder, notes = root, []
    if options.image_dir or not any(map(is_image, entries)):
        beside = root.absolute().parent / "JPEGImages"
        folder = locate(options.image_dir) if options.image_dir else beside if beside.entry() else root
        entries = folder.entries(recursive=True)
    subfolders = ["/".join(names_below(file, root)[:-1]) for file in files]
    splits: Sequence[str | None] = declared_splits(subfolders, [file.location for file in files], options)
    splits = splits or [None] * len(files)
    if not options.merges_splits and (by_name := _listed_splits(root)):
        if unlisted := [file.location.name for file in files if _stem(file.location.name) not in by_name]:
            notes.append(Note(f"Passed over {counted(len(unlisted), 'annotation')} that ImageSets/Main does not list."))
        files = [file for file in files if _stem(file.location.name) in by_name]
        splits = [by_name[_stem(file.location.name)] for file in files]
    images = _Images(folder, entries)
    found = root.each(lambda own: _read(own[0], images, own[1], options), zip(files, splits, strict=True))
    used = {image.entry for image in found}
    if unused := [entry.location.name for entry in images.all if entry not in used]:
        notes.append(Note(f"Passed over {counted(len(unused), 'image')} without an annotation: {listed(unused, 3)}."))
    source = annotated_table(str(root), name, found, "difficult", options)
    source.format, source.notes = "voc", [*notes, *source.notes]
    return source
