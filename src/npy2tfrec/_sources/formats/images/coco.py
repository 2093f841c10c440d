"""COCO's annotations of objects: the boxes and their classes."""

import json
from collections.abc import Sequence
from itertools import chain
from typing import Any

from ...._errors import SourceError, UsageError, listed, option, quoted
from ...._notes import Note
from ...._options.convert import Options
from ...._storage import Entry, Location, locate
from ...discovery.paths import names_below
from ...discovery.split_names import splits_of
from .annotations import Annotated, annotated_table, number
from .paths import EXAMPLES, entries_at, inside
from .table import ImageTable


def _without_outlines(fields: dict[str, Any]) -> dict[str, Any]:
    """They are most of a file, and would take gigabytes."""
    fields.pop("segmentation", None)
    return fields


def _image_folder(file: Location, examples: list[str], options: Options) -> Location:
    """The first of the usual places that has one of those images. instances_val2017.json goes with val2017/."""
    own, subset = file.parent.absolute(), file.name[: -len(".json")].rpartition("_")[2]
    tops = [locate(options.image_dir).absolute()] if options.image_dir else [own, own.parent]
    folders = [top / below if below else top for top in tops for below in ("", subset, f"images/{subset}", "images")]
    folders = folders if options.image_dir else [folder for folder in folders if folder != own.parent]
    return next((one for name in examples for one in folders if inside(one, name, str(file)).entry()), tops[0])


def _read(file: Location, split: str | None, options: Options) -> tuple[list[Annotated], set[str], Location]:
    """The images, the names of the categories, and the images' folder."""
    where = str(file)
    try:
        document = json.loads(file.read_bytes(), object_hook=_without_outlines)
        classes = {category["id"]: str(category["name"]) for category in document["categories"]}
        names = [str(image["file_name"]) for image in document["images"]]
        folder = _image_folder(file, names[:EXAMPLES], options)
        entries = entries_at(folder, [(inside(folder, name, where), where) for name in names], options)
        images: dict[Any, Annotated] = {}
        for image, name, entry in zip(document["images"], names, entries, strict=True):
            where, size = f"{file}, image {quoted(name)}", (image.get(side) or 0 for side in ("width", "height"))
            if image["id"] in images:
                raise ValueError(f"another image has its id {image['id']!r} too")
            images[image["id"]] = Annotated(entry, name, split, (number(next(size)), number(next(size))))
        for position, box in enumerate(document.get("annotations") or ()):
            where = f"{file}, annotation {position:,}"
            for key, known in (("image_id", images), ("category_id", classes)):
                if box[key] not in known:
                    raise ValueError(f"its {key} {box[key]!r} is not in the file")
            if len(box["bbox"]) != 4:
                raise ValueError("its bbox is not four numbers")
            x, y, width, height = map(number, box["bbox"])
            is_crowd = bool(number(box.get("iscrowd") or 0))
            images[box["image_id"]].boxes.append(((x, y, x + width, y + height), classes[box["category_id"]], is_crowd))
    except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
        problem = f"it lacks {quoted(error.args[0])}" if isinstance(error, KeyError) else str(error)
        raise SourceError(f"{where} is not as COCO has it: {problem}.", "Mend the file, or export it again.") from None
    return list(images.values()), set(classes.values()), folder


def open_coco(root: Location, files: Sequence[Entry], name: str, options: Options) -> ImageTable:
    files = [file for file in files if file.location.name.startswith("instances")] or files
    splits = splits_of("/".join(names_below(file, root)) for file in files)
    if len(files) > 1 and (None in splits or len(set(splits)) < len(splits)):
        raise UsageError(
            f"{root} has several COCO files that are not one for each split: {listed(f.location for f in files)}.",
            f"Name one of them, and add the others with {option('append', True)}.",
        )
    found = [_read(file.location, split, options) for file, split in zip(files, splits, strict=True)]
    images, classes, folders = zip(*found, strict=True)
    label = str(files[0].location if len(files) == 1 else root)
    source = annotated_table(label, name, list(chain(*images)), "crowd", options, set(chain(*classes)))
    source.format = "coco"
    if not options.image_dir:
        source.notes = [Note(f"Took the images from {', '.join(dict.fromkeys(map(str, folders)))}."), *source.notes]
    return source
