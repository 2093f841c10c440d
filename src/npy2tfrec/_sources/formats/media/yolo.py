"""YOLO: a text file for each image, in labels/ or beside the image, with a line for each object."""

import posixpath
from collections.abc import Sequence

from ...._errors import SourceError
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import counted, listed, quoted
from ...discovery.file_set import FileSet
from ...discovery.layouts.layout import stem_of
from ...discovery.paths import names_below
from ...discovery.split_names import innermost_split
from .annotations import AnnotatedBox, AnnotatedImage, annotated_table, box_around, parse_number, read_text
from .paths import SKIP_HINT, missing_file
from .table import IN_FRACTIONS, MediaTable
from .yolo_settings import YoloSettings, read_settings, splits_of_images

# The path of a label file differs from its image's only in folders with these names.
_IMAGE_FOLDERS = ("images", "image", "imgs", "img", "jpegimages")
_LABEL_FOLDERS = ("labels", "label", "annotations")
_BOX_NUMBERS = 4
# An object may stick out of its image, but a number as large as this is no fraction of the image.
_LARGEST_FRACTION = 2
# Labels have five or six decimals, so a box that touches an edge may pass it by this fraction.
_ROUNDING = 1e-5


def open_yolo(files: FileSet, name: str | None, options: Options) -> MediaTable:
    """Open the images of a folder and their label files as a table, in which the images are the column `name`."""
    root = files.root
    settings = read_settings(files, options)
    all_images = files.with_role("data")
    label_of = _pair(all_images, files.with_role("yolo"), root, options)
    all_images = list(dict.fromkeys([*all_images, *label_of]))
    split_of, notes = splits_of_images(_without_strays(all_images, label_of, root), files, settings, options)
    names_repeat = len({(split, image.location.name) for image, split in split_of.items()}) < len(split_of)

    def annotate(image: Entry) -> AnnotatedImage:
        boxes = _read_boxes(label_of[image].location, settings, options) if image in label_of else []
        image_id = "/".join(names_below(image, root)) if names_repeat else image.location.name
        return AnnotatedImage(image, image_id, split_of[image], IN_FRACTIONS, boxes)

    images = root.map_in_parallel(annotate, list(split_of))
    unused = ["/".join(names_below(image, root)) for image in all_images if image not in split_of]
    if unused:
        notes.append(Note(f"Skipped {counted(len(unused), 'image')} outside the dataset: {listed(unused, 3)}."))
    unlabelled = [image.id for image in images if image.entry not in label_of]
    if unlabelled:
        count = counted(len(unlabelled), "image")
        notes.append(Note(f"Kept {count} without a label file, and so without boxes: {listed(unlabelled, 3)}."))
    if not settings.class_names:
        notes.append(Note("No data.yaml or classes.txt names the classes, so their numbers are their names."))

    class_names = settings.class_names.values()
    source = annotated_table(str(root), name or "image", images, options, declared_classes=class_names)
    source.format = "yolo"
    source.notes = [*notes, *source.notes]
    return source


def _pairing_key(file: Entry, root: Location) -> tuple[str, ...]:
    """Return what the paths of an image and of its label file share."""
    folders = [name for name in names_below(file, root)[:-1] if name.lower() not in _IMAGE_FOLDERS + _LABEL_FOLDERS]
    return (*folders, stem_of(file))


def _pair(images: Sequence[Entry], labels: Sequence[Entry], root: Location, options: Options) -> dict[Entry, Entry]:
    """Return the label file of each image that has one. An image that does not exist is a `missing_file`."""
    images_by_key: dict[tuple[str, ...], list[Entry]] = {}
    for image in images:
        images_by_key.setdefault(_pairing_key(image, root), []).append(image)
    # Folders with other names are paired by the files' names alone, where those leave no doubt.
    images_by_stem: dict[str, list[Entry]] = {}
    for image in images:
        images_by_stem.setdefault(stem_of(image), []).append(image)

    label_of: dict[Entry, Entry] = {}
    for label in labels:
        matches = images_by_key.get(_pairing_key(label, root))
        if not matches:
            split = _split_of(label, root)
            namesakes = images_by_stem.get(stem_of(label), [])
            matches = [image for image in namesakes if not split or _split_of(image, root) in (split, None)]
        if len(matches) > 1:
            raise SourceError(
                f"The image of {label.location} could be {matches[0].location} or {matches[1].location}.",
                "Move one of them away.",
            )
        if not matches and options.on_error != "skip":
            raise SourceError(f"{label.location} has no image.", f"Add the image, or {SKIP_HINT}")
        image = matches[0] if matches else missing_file(_expected_image(label.location))
        if label_of.setdefault(image, label) != label:
            raise SourceError(
                f"The boxes of {image.location} could be in {label_of[image].location} or {label.location}.",
                "Move one of them away.",
            )
    return label_of


def _split_of(file: Entry, root: Location) -> str | None:
    """Return the start of the split that a file's folders name, which val, valid and validation share."""
    split = innermost_split("/".join(names_below(file, root)[:-1]))
    return split[:3] if split else None


def _expected_image(label: Location) -> Location:
    """Return where YOLO itself would look for the image of a label file."""
    path = "/images/".join(f"/{label.path}".rsplit("/labels/", 1))[1:]
    return label.with_path(posixpath.splitext(path)[0] + ".jpg")


def _without_strays(images: Sequence[Entry], label_of: dict[Entry, Entry], root: Location) -> list[Entry]:
    """Return the images without those, such as the plots of a run, whose folder is no part of the dataset."""
    labelled_folders = {image.location.parent for image in label_of}

    def belongs(image: Entry) -> bool:
        folders = [name.lower() for name in names_below(image, root)[:-1]]
        return image.location.parent in labelled_folders or any(name in _IMAGE_FOLDERS for name in folders)

    return list(filter(belongs, images))


def _read_boxes(file: Location, settings: YoloSettings, options: Options) -> list[AnnotatedBox]:
    """Return the boxes of a label file, in fractions of the image's width and height."""
    boxes = []
    for line_number, line in enumerate(read_text(file, options).splitlines(), 1):
        try:
            if line.strip():
                boxes.append(_parse_line(line, settings))
        except ValueError as error:
            raise SourceError(
                f"{file}, line {line_number:,} is not valid YOLO: {error}.", "Correct or remove the line."
            ) from None
    return boxes


def _parse_line(line: str, settings: YoloSettings) -> AnnotatedBox:
    """Return a line's box. For an outline, or the corners of a rotated box, that is the box around them."""
    class_number, *numbers = map(parse_number, line.split())
    if class_number < 0 or not class_number.is_integer():
        raise ValueError(f"{quoted(line.split()[0])} is not the number of a class")
    if settings.class_names and class_number not in settings.class_names:
        raise ValueError(f"{settings.names_file} has no name for the class {class_number:.0f}")
    if settings.has_keypoints:
        numbers = numbers[:_BOX_NUMBERS]
    if len(numbers) < _BOX_NUMBERS or len(numbers) % 2:
        raise ValueError(
            f"it has {len(numbers)} numbers after the class, which are neither a box nor an outline. "
            "A score or an angle is not read, and keypoints need kpt_shape in data.yaml"
        )
    if max(map(abs, numbers)) >= _LARGEST_FRACTION:
        raise ValueError("its numbers are not fractions of the image's width and height")
    if len(numbers) == _BOX_NUMBERS:
        x, y, width, height = numbers
        corners = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
    else:
        corners = box_around(numbers[0::2], numbers[1::2])
    class_name = settings.class_names.get(int(class_number), f"{class_number:.0f}")
    return AnnotatedBox(list(map(_snap_to_edge, corners)), class_name)


def _snap_to_edge(fraction: float) -> float:
    inside = min(max(fraction, 0), 1)
    return inside if abs(inside - fraction) <= _ROUNDING else fraction
