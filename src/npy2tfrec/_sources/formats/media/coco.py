"""COCO's annotations of objects: the boxes and their classes."""

import json
import posixpath
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...._errors import SourceError, UsageError
from ...._notes import Note
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._storage import Entry, Location, locate
from ...._wording import listed, option, quoted
from ...discovery.file_set import FileSet
from ...discovery.paths import names_below
from ...discovery.split_names import splits_of
from .annotations import (
    CATEGORY_IDS,
    IMAGE_ID,
    AnnotatedBox,
    AnnotatedImage,
    annotated_table,
    box_around_turned,
    distinct_class_names,
    parse_number,
)
from .paths import PATHS_TO_TRY, ImagePath, find_image_files, locate_inside, names_in
from .table import MediaTable


def open_coco(file_set: FileSet, name: str | None, options: Options) -> MediaTable:
    """Open one COCO file, or one for each split, as a table in which the images are the column `name`."""
    root = file_set.root
    files = file_set.with_role("coco")
    # COCO's own download has captions and keypoints beside the objects, which it calls instances.
    instance_files = [file for file in files if file.location.name.startswith("instances")]
    files = instance_files or files
    splits = splits_of("/".join(names_below(file, root)) for file in files)
    is_one_for_each_split = None not in splits and len(set(splits)) == len(splits)
    if len(files) > 1 and not is_one_for_each_split:
        names = listed(file.location for file in files)
        raise UsageError(
            f"{root} has several COCO files that are not one for each split: {names}.",
            f"Name one of them, and add the others with {option('append', True)}.",
        )

    contents = [_CocoReader(file.location, split, options).read() for file, split in zip(files, splits, strict=True)]
    images = [image for content in contents for image in content.images]
    class_names = {class_name for content in contents for class_name in content.class_names.values()}
    label = str(files[0].location if len(files) == 1 else root)
    own_ids = _ids_to_store(contents, sorted(class_names), options)
    source = annotated_table(
        label, name or "image", images, options, flag_name="crowd", declared_classes=class_names, own_ids=own_ids
    )
    source.format = "coco"
    source.notes = [*dict.fromkeys(note for content in contents for note in content.notes), *source.notes]
    if not options.image_dir:
        folders = dict.fromkeys(str(content.image_folder) for content in contents)
        source.notes = [Note(f"Took the images from {', '.join(folders)}."), *source.notes]
    return source


class _CocoContent(NamedTuple):
    """What one COCO file holds."""

    images: list[AnnotatedImage]
    #: The name of each category, by its id.
    class_names: dict[Any, str]
    image_folder: Location
    notes: list[Note]


def _ids_to_store(contents: Sequence[_CocoContent], class_names: list[str], options: Options) -> list[str]:
    """Return which of the files' own ids become columns: those that are asked for, or that no other column tells.

    An image's id may be its file's name without the extension, and a category's may be its class id plus one. The
    detection export writes just those where there is no column.
    """
    if options.earlier:
        return [name for name in (IMAGE_ID, CATEGORY_IDS) if name in options.earlier.features]
    images = (image for content in contents for image in content.images)
    categories = (category for content in contents for category in content.class_names.items())
    class_numbers = {name: number for number, name in enumerate(class_names, 1)}
    is_told = {
        IMAGE_ID: all(str(image.image_id) == posixpath.splitext(image.id)[0] for image in images),
        CATEGORY_IDS: all(category_id == class_numbers[name] for category_id, name in categories),
    }
    return [name for name in is_told if not is_told[name] or ColumnSelector(options.id).may_pick(name)]


class _CocoReader:
    """The reading of one COCO file. It keeps track of the current image or annotation, so that errors can name it."""

    def __init__(self, file: Location, split: str | None, options: Options) -> None:
        self._file = file
        self._split = split
        self._options = options
        self._where = str(file)
        self._images_by_id: dict[Any, AnnotatedImage] = {}
        self._class_names_by_id: dict[Any, str] = {}
        self._notes: list[Note] = []

    def read(self) -> _CocoContent:
        """Return the file's content. JSON of any other shape is a `SourceError`."""
        try:
            return self._read_document()
        except KeyError as error:
            problem = f"it lacks {quoted(error.args[0])}"
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            problem = str(error)
        raise SourceError(f"{self._where} is not valid COCO: {problem}.", "Correct the file, or export it again.")

    def _read_document(self) -> _CocoContent:
        document = json.loads(self._file.read_bytes(), object_hook=_without_outlines)
        self._read_categories(document)
        paths = [ImagePath(str(image["file_name"]), self._where) for image in document["images"]]
        folder, found_paths = _find_images(self._file, paths, self._options)
        if found_paths != paths:
            self._notes.append(
                Note(f"The paths in {self._file} lead to no images, so their first folders were left off.")
            )
        entries = find_image_files(folder, found_paths, self._options)

        for image, (path, _), entry in zip(document["images"], paths, entries, strict=True):
            self._where = f"{self._file}, image {quoted(path)}"
            self._add_image(image, path, entry)
        for position, annotation in enumerate(document.get("annotations") or ()):
            self._where = f"{self._file}, annotation {position:,}"
            self._add_box(annotation)
        return _CocoContent(list(self._images_by_id.values()), self._class_names_by_id, folder, self._notes)

    def _read_categories(self, document: dict[str, Any]) -> None:
        names: dict[Any, str] = {}
        for category in document["categories"]:
            name = str(category["name"])
            first_name = names.setdefault(category["id"], name)
            if first_name != name:
                raise ValueError(f"the category id {category['id']!r} is both {quoted(first_name)} and {quoted(name)}")
        # Roboflow adds a parent of all the categories, which has no boxes and is often named like one of them.
        used_ids = {annotation.get("category_id") for annotation in document.get("annotations") or ()}
        for category in document["categories"]:
            is_parent = category.get("supercategory") == "none" and category["id"] == 0 and 0 not in used_ids
            if is_parent and list(names.values()).count(names.get(0, "")) > 1:
                del names[0]
        self._class_names_by_id = distinct_class_names(names, self._options)
        renamed = [name for category_id, name in self._class_names_by_id.items() if name != names[category_id]]
        if renamed:
            self._notes.append(Note(f"Categories that share a name got their ids after it: {listed(renamed)}."))

    def _add_image(self, image: dict[str, Any], path: str, entry: Entry) -> None:
        if image["id"] in self._images_by_id:
            raise ValueError(f"another image has its id {image['id']!r} too")
        width = parse_number(image.get("width") or 0)
        height = parse_number(image.get("height") or 0)
        self._images_by_id[image["id"]] = AnnotatedImage(
            entry, path, self._split, (width, height), image_id=image["id"]
        )

    def _add_box(self, annotation: dict[str, Any]) -> None:
        image = _look_up(annotation, "image_id", self._images_by_id)
        class_name = _look_up(annotation, "category_id", self._class_names_by_id)
        if len(annotation["bbox"]) != 4:
            raise ValueError("its bbox is not four numbers")
        x, y, width, height = map(parse_number, annotation["bbox"])
        is_crowd = bool(parse_number(annotation.get("iscrowd") or 0))
        corners = box_around_turned((x, y, x + width, y + height), _rotation_of(annotation))
        image.boxes.append(AnnotatedBox(corners, class_name, is_crowd, annotation["category_id"]))


def _rotation_of(annotation: dict[str, Any]) -> float:
    """Return the degrees by which a box is turned about its centre, which CVAT writes among its attributes."""
    attributes = annotation.get("attributes")
    fields = attributes if isinstance(attributes, dict) and "rotation" in attributes else annotation
    return parse_number(fields.get("rotation") or 0)


def _look_up(annotation: dict[str, Any], key: str, by_id: dict[Any, Any]) -> Any:
    """Return the image or the class whose id an annotation has under `key`."""
    if annotation[key] not in by_id:
        raise ValueError(f"its {key} {annotation[key]!r} is not in the file")
    return by_id[annotation[key]]


def _without_outlines(fields: dict[str, Any]) -> dict[str, Any]:
    """Drop an object's outline as soon as it is parsed. Outlines are most of a file, and would take gigabytes."""
    fields.pop("segmentation", None)
    return fields


def _find_images(file: Location, paths: list[ImagePath], options: Options) -> tuple[Location, list[ImagePath]]:
    """Return the first of the usual folders for a COCO file's images that has some, and the paths to them from there.

    Paths that lead to no image are often those of the labelling machine, and then only their ends count.
    """
    if options.image_dir:
        default = locate(options.image_dir).absolute()
        candidates = _usual_folders(default, file)
    else:
        default = file.parent.absolute()
        parent = default.parent
        nearby = _usual_folders(default, file) + _usual_folders(parent, file)
        # The parent itself would let the file's paths reach into every folder beside its own.
        candidates = [folder for folder in nearby if folder != parent]
    examples = paths[:PATHS_TO_TRY]
    for path in examples:
        for folder in candidates:
            if _exists_inside(folder, path):
                return folder, paths
    for path in examples:
        # A path that climbs may well mean a file elsewhere, unless the user has said where the images are.
        if ".." in path.path and not options.image_dir:
            continue
        for ending in _endings(path):
            for folder in candidates:
                if _exists_inside(folder, ending):
                    return folder, _shortened(paths, folder)
    return default, paths


def _exists_inside(folder: Location, path: ImagePath) -> bool:
    try:
        return locate_inside(folder, *path).entry() is not None
    except SourceError:
        return False


def _endings(path: ImagePath) -> list[ImagePath]:
    """Return a path without none, one and more of its first folders."""
    names = names_in(path.path)
    return [ImagePath("/".join(names[start:]), path.where) for start in range(len(names))] or [path]


def _shortened(paths: Sequence[ImagePath], folder: Location) -> list[ImagePath]:
    """Return the longest end of each path that leads to a file in a folder. No two paths may lead to one file."""

    def shorten(path: ImagePath) -> ImagePath:
        endings = _endings(path)
        return next((ending for ending in endings if _exists_inside(folder, ending)), endings[0])

    shortened = folder.map_in_parallel(shorten, paths)
    full_paths: dict[str, str] = {}
    for (path, where), (ending, _) in zip(paths, shortened, strict=True):
        if full_paths.setdefault(ending, path) != path:
            raise SourceError(
                f"{where}: {quoted(full_paths[ending])} and {quoted(path)} would both be {folder / ending}.",
                f"Put the images in folders named as in those paths, below the one that {option('image_dir')} names.",
            )
    return shortened


def _usual_folders(top: Location, file: Location) -> list[Location]:
    """Return a folder, and those below it that may hold a file's images: val2017/ for instances_val2017.json."""
    subset = file.name[: -len(".json")].rpartition("_")[2]
    subset_folder = top / subset if subset else top
    return [top, subset_folder, top / f"images/{subset}", top / "images"]
