"""COCO's annotations of objects: the boxes and their classes."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

from ...._errors import SourceError, UsageError
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...._wording import listed, option, quoted
from ...discovery.file_set import FileSet
from ...discovery.paths import names_below
from ...discovery.split_names import splits_of
from .annotations import AnnotatedBox, AnnotatedImage, annotated_table, parse_number
from .paths import PATHS_TO_TRY, ImagePath, find_image_files, locate_inside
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
    class_names = {class_name for content in contents for class_name in content.class_names}
    label = str(files[0].location if len(files) == 1 else root)
    source = annotated_table(label, name or "image", images, options, flag_name="crowd", declared_classes=class_names)
    source.format = "coco"
    if not options.image_dir:
        folders = dict.fromkeys(str(content.image_folder) for content in contents)
        source.notes = [Note(f"Took the images from {', '.join(folders)}."), *source.notes]
    return source


class _CocoContent(NamedTuple):
    """What one COCO file holds."""

    images: list[AnnotatedImage]
    class_names: list[str]
    image_folder: Location


class _CocoReader:
    """The reading of one COCO file. It keeps track of the current image or annotation, so that errors can name it."""

    def __init__(self, file: Location, split: str | None, options: Options) -> None:
        self._file = file
        self._split = split
        self._options = options
        self._where = str(file)
        self._images_by_id: dict[Any, AnnotatedImage] = {}
        self._class_names_by_id: dict[Any, str] = {}

    def read(self) -> _CocoContent:
        """Return the file's content. JSON of any other shape is a `SourceError`."""
        try:
            return self._read_document()
        except KeyError as error:
            problem = f"it lacks {quoted(error.args[0])}"
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            problem = str(error)
        raise SourceError(f"{self._where} is not as COCO has it: {problem}.", "Mend the file, or export it again.")

    def _read_document(self) -> _CocoContent:
        document = json.loads(self._file.read_bytes(), object_hook=_without_outlines)
        self._class_names_by_id = {category["id"]: str(category["name"]) for category in document["categories"]}
        paths = [ImagePath(str(image["file_name"]), self._where) for image in document["images"]]
        folder = _find_image_folder(self._file, paths[:PATHS_TO_TRY], self._options)
        entries = find_image_files(folder, paths, self._options)

        for image, (path, _), entry in zip(document["images"], paths, entries, strict=True):
            self._where = f"{self._file}, image {quoted(path)}"
            self._add_image(image, path, entry)
        for position, annotation in enumerate(document.get("annotations") or ()):
            self._where = f"{self._file}, annotation {position:,}"
            self._add_box(annotation)
        return _CocoContent(list(self._images_by_id.values()), list(self._class_names_by_id.values()), folder)

    def _add_image(self, image: dict[str, Any], path: str, entry: Entry) -> None:
        if image["id"] in self._images_by_id:
            raise ValueError(f"another image has its id {image['id']!r} too")
        width = parse_number(image.get("width") or 0)
        height = parse_number(image.get("height") or 0)
        self._images_by_id[image["id"]] = AnnotatedImage(entry, path, self._split, (width, height))

    def _add_box(self, annotation: dict[str, Any]) -> None:
        image = _look_up(annotation, "image_id", self._images_by_id)
        class_name = _look_up(annotation, "category_id", self._class_names_by_id)
        if len(annotation["bbox"]) != 4:
            raise ValueError("its bbox is not four numbers")
        x, y, width, height = map(parse_number, annotation["bbox"])
        is_crowd = bool(parse_number(annotation.get("iscrowd") or 0))
        image.boxes.append(AnnotatedBox((x, y, x + width, y + height), class_name, is_crowd))


def _look_up(annotation: dict[str, Any], key: str, by_id: dict[Any, Any]) -> Any:
    """Return the image or the class whose id an annotation has under `key`."""
    if annotation[key] not in by_id:
        raise ValueError(f"its {key} {annotation[key]!r} is not in the file")
    return by_id[annotation[key]]


def _without_outlines(fields: dict[str, Any]) -> dict[str, Any]:
    """Drop an object's outline as soon as it is parsed. Outlines are most of a file, and would take gigabytes."""
    fields.pop("segmentation", None)
    return fields


def _find_image_folder(file: Location, examples: Sequence[ImagePath], options: Options) -> Location:
    """Return the first of the usual folders for a COCO file's images in which one of the `examples` exists."""
    if options.image_dir:
        default = locate(options.image_dir).absolute()
        candidates = _usual_folders(default, file)
    else:
        default = file.parent.absolute()
        parent = default.parent
        nearby = _usual_folders(default, file) + _usual_folders(parent, file)
        # The parent itself would let the file's paths reach into every folder beside its own.
        candidates = [folder for folder in nearby if folder != parent]
    for path, where in examples:
        for folder in candidates:
            if locate_inside(folder, path, where).entry():
                return folder
    return default


def _usual_folders(top: Location, file: Location) -> list[Location]:
    """Return a folder, and those below it that may hold a file's images: val2017/ for instances_val2017.json."""
    subset = file.name[: -len(".json")].rpartition("_")[2]
    subset_folder = top / subset if subset else top
    return [top, subset_folder, top / f"images/{subset}", top / "images"]
