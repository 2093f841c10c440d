"""The names of a YOLO dataset's classes and its splits, from data.yaml or from Darknet's lists."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...._errors import SourceError, UsageError, require
from ...._notes import Note
from ...._options.allow import Check
from ...._options.convert import Options
from ...._storage import Entry, Location
from ...._wording import counted, listed, quoted
from ...discovery.file_set import FileSet
from ...discovery.layouts.annotated import YAML_EXTENSIONS, is_yolo_class_list
from ...discovery.layouts.layout import extension_of, stem_of
from ...discovery.paths import names_below
from ...discovery.split_names import split_in, split_of_name
from ...discovery.splits import declared_splits
from .annotations import distinct_class_names, read_lines, read_text
from .paths import names_in

_SPLIT_KEYS = ("train", "val", "valid", "validation", "test")


@dataclass(frozen=True)
class YoloSettings:
    """What a dataset says of itself, beside its images and labels."""

    class_names: dict[int, str] = field(default_factory=dict)
    #: The file that names the classes. The paths of the splits start at its folder.
    names_file: Location | None = None
    #: The folders and list files of each split, as the file gives them.
    split_paths: dict[str, list[str]] = field(default_factory=dict)
    has_keypoints: bool = False


def read_settings(files: FileSet, options: Options) -> YoloSettings:
    """Return the settings in the YAML file that was named, or else in the folder's, or else in its list of classes."""
    others = files.with_role("other")
    yaml_files = [file.location for file in others if extension_of(file) in YAML_EXTENSIONS]
    if files.path.name.lower().endswith(YAML_EXTENSIONS):
        yaml_files = [files.path]
    candidates = [_read_yaml(file, options) for file in yaml_files if b"names" in file.read_bytes()]
    candidates = [settings for settings in candidates if settings.class_names]
    if not candidates:
        class_lists = [file.location for file in others if is_yolo_class_list(file)]
        candidates = [YoloSettings(_by_number(read_lines(file, options), options), file) for file in class_lists]
    if not candidates:
        return YoloSettings()
    first = candidates[0]
    for other in candidates:
        if (other.class_names, other.split_paths) != (first.class_names, first.split_paths):
            raise UsageError(
                f"{first.names_file} and {other.names_file} differ in their classes or splits.",
                "Convert the YAML file that is meant, or move the other file away.",
            )
    return first


def _read_yaml(file: Location, options: Options) -> YoloSettings:
    yaml = require("yaml", "science", f"Reading {file}", "PyYAML")
    try:
        # This loader makes only text, lists and dicts. `safe_load` would take the class "no" for False.
        document = yaml.load(read_text(file, options), yaml.BaseLoader)
        if not isinstance(document, dict) or not document.get("names"):
            return YoloSettings()
        class_names = _by_number(document["names"], options)
        split_paths = {key: _paths_of(document, key) for key in _SPLIT_KEYS if document.get(key)}
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        problem = " ".join(str(error).split())
        raise SourceError(f"{file} is not valid YOLO: {problem}.", "Correct the file.") from None
    return YoloSettings(class_names, file, split_paths, has_keypoints="kpt_shape" in document)


def _by_number(names: Any, options: Options) -> dict[int, str]:
    """Return the names of classes by their numbers, from a list or a dict."""
    by_number = dict(enumerate(names)) if isinstance(names, list) else names
    if not isinstance(by_number, dict) or not all(isinstance(name, str) for name in by_number.values()):
        raise ValueError("its names are not a list of classes")
    return distinct_class_names({int(number): name for number, name in by_number.items()}, options)


def _paths_of(document: dict[str, Any], split: str) -> list[str]:
    paths = document[split] if isinstance(document[split], list) else [document[split]]
    top = document.get("path") or "."
    if not all(isinstance(path, str) for path in (top, *paths)):
        raise ValueError(f"its {split} is not a path or a list of paths")
    return [f"{top}/{path}" for path in paths if path not in ("null", "~")]


def splits_of_images(
    images: Sequence[Entry], files: FileSet, settings: YoloSettings, options: Options
) -> tuple[dict[Entry, str | None], list[Note]]:
    """Return the images that are in the dataset with their splits, and notes on how those were found."""
    root = files.root
    members, notes = _listed_images(images, files, settings, options)
    if "train" in members:
        for split in [split for split in members if split != "train" and members[split] == members["train"]]:
            notes.append(Note(f"The split {quoted(split)} has the very images of train, so it was left out."))
            del members[split]
    for split in [split for split in members if split != "test" and split != "train"]:
        if members.get("test") == members[split]:
            notes.append(Note(f'The split "test" has the very images of {split}, so it was left out.'))
            del members["test"]
    folders = {image: "/".join(names_below(image, root)[:-1]) for image in images}
    if not members or options.merges_splits:
        splits = declared_splits(list(folders.values()), [image.location for image in images], options)
        return dict(zip(images, splits, strict=True)) if splits else dict.fromkeys(images), notes

    split_of: dict[Entry, str | None] = {}
    for image in images:
        splits = [split for split in members if image in members[split]]
        if len(splits) > 1:
            raise SourceError(
                f"{image.location} is listed for the splits {listed(splits)}.",
                f"Correct the lists, or ignore them with {Check.DECLARED_SPLITS.override}.",
            )
        # A folder such as test/ keeps its split, even if the settings omit it or give a wrong path for it.
        named = [split for split in map(split_of_name, folders[image].split("/")) if split]
        is_other_split = named and not any(split[:3] == named[0][:3] for split in members)
        if splits or is_other_split:
            split_of[image] = (splits or named)[0]
    return split_of, notes


def _listed_images(
    images: Sequence[Entry], files: FileSet, settings: YoloSettings, options: Options
) -> tuple[dict[str, set[Entry]], list[Note]]:
    """Return the images of each split that the settings give, or else that lists such as train.txt do."""
    top = files.root
    places: list[tuple[str, Entry]] = []
    notes = []
    if settings.names_file and settings.split_paths:
        if settings.names_file != files.path:
            top = settings.names_file.parent
        for split, paths in settings.split_paths.items():
            for path in paths:
                place = _find_place(top, path)
                if place:
                    places.append((split, place))
                else:
                    notes.append(Note(f"{settings.names_file} gives {quoted(path)} for {split}, which was not found."))
    if not places:
        for file in files.with_role("other"):
            named = split_in(stem_of(file))
            if named and not named.rest and extension_of(file) == ".txt":
                places.append((named.split, file))

    members: dict[str, set[Entry]] = {}
    for split, place in places:
        if place.is_folder:
            prefix = place.location.absolute().path.rstrip("/") + "/"
            found = {image for image in images if image.location.absolute().path.startswith(prefix)}
        else:
            lines = read_lines(place.location, options)
            found = _images_named(lines, images, place.location)
            if len(found) < len(set(lines)):
                count = counted(len(set(lines)) - len(found), "image")
                notes.append(Note(f"{place.location} lists {count} that could not be found."))
        if found:
            members.setdefault(split, set()).update(found)
    return members, notes


def _find_place(top: Location, path: str) -> Entry | None:
    """Return the folder or list that the longest end of a path leads to. Its start is often that of another machine."""
    names = names_in(path)
    if not names:
        return top.entry()
    for start in range(len(names)):
        place = (top / "/".join(names[start:])).entry()
        # Without its split, ../test/images would lead to the images of every split.
        is_last_split = split_of_name(names[start]) and not any(map(split_of_name, names[start + 1 :]))
        if place or is_last_split:
            return place
    return None


def _images_named(paths: Sequence[str], images: Sequence[Entry], list_file: Location) -> set[Entry]:
    """Return for each path of a list the image whose own path ends most like it."""
    by_ending: dict[tuple[str, ...], list[Entry]] = {}
    for image in images:
        names = names_in(image.location.path)
        for start in range(len(names)):
            by_ending.setdefault(tuple(names[start:]), []).append(image)
    found = set()
    for path in paths:
        names = names_in(path)
        endings = (tuple(names[start:]) for start in range(len(names)))
        matches = next((by_ending[ending] for ending in endings if ending in by_ending), [])
        if len(matches) > 1:
            raise SourceError(
                f"{list_file} lists {quoted(path)}, which could be {matches[0].location} or {matches[1].location}.",
                "Give its folder in the list too.",
            )
        found.update(matches)
    return found
