"""The layouts of images with boxes: COCO, Pascal VOC and YOLO."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from ...._errors import SourceError
from ...._media.registry import media_type_of_file
from ...._storage import Entry, locate
from ...._wording import option
from ..file_set import Role
from ..json_files import holds_json_rows
from ..paths import names_below
from ..split_names import split_in
from .layout import Folder, Reading, head_of, stem_of

YAML_EXTENSIONS = (".yaml", ".yml")

_MOST_JSON_FILES = 32
_LARGEST_COCO_BYTES = 2 << 30
_HEAD_BYTES = 4096
_FILES_LOOKED_AT = 16
# A line of YOLO has a class's number and then a box, or the points of an outline.
_YOLO_LINE = re.compile(rb"\s*\d+(\.0*)?([ \t]+[-+.\deE]+){4,}\s*")
_CLASS_LISTS = re.compile(
    r"_?(class(es)?|labels?|categories|names|obj)(_?(map|names|list|dict))?|notes|dataset_?info|.*meta.*"
)
_LARGEST_LIST_BYTES = 1 << 20


def coco(folder: Folder) -> Reading | None:
    json_files = folder.ending_in(".json")
    if len(json_files) > _MOST_JSON_FILES or not (folder.images or len(json_files) == len(folder.entries)):
        return None
    return _reading("coco", "COCO's", folder, dict.fromkeys(filter(_is_coco, json_files), "coco"))


def _is_coco(json_file: Entry) -> bool:
    if json_file.size_bytes > _LARGEST_COCO_BYTES or holds_json_rows(json_file):
        return False
    content = json_file.location.read_bytes()
    return all(key in content for key in (b'"images"', b'"file_name"', b'"categories"'))


def voc(folder: Folder) -> Reading | None:
    xml_files = folder.ending_in(".xml")
    # Without its zero bytes, UTF-16 reads as ASCII.
    heads = (head_of(file, _HEAD_BYTES).replace(b"\0", b"") for file in _some_of(xml_files))
    are_all_empty = all(not file.size_bytes and stem_of(file) in folder.media_stems for file in xml_files)
    if not are_all_empty and not any(b"<annotation" in head for head in heads):
        return None
    return _reading("voc", "Pascal VOC's", folder, dict.fromkeys(xml_files, "voc"))


def yolo(folder: Folder) -> Reading | None:
    if [file.location for file in folder.ending_in(*YAML_EXTENSIONS)] == [folder.path]:
        return _yolo_of_settings(folder)
    return _yolo_of_files(folder)


def _yolo_of_settings(named: Folder) -> Reading | None:
    """Return the reading of the folder that a data.yaml stands for, which is its own or the one of `image_dir=`."""
    if b"names" not in named.path.read_bytes():
        return None
    root = locate(named.options.image_dir) if named.options.image_dir else named.root
    reading = _yolo_of_files(Folder(named.path, root, root.entries(recursive=True), named.options))
    if not reading:
        raise SourceError(
            f"{named.path} describes a YOLO dataset, but {root} has no images with label files.",
            f"Name the folder that holds both with {option('image_dir')}.",
        )
    return replace(reading, accounts_for=named.entries)


def is_yolo_class_list(file: Entry) -> bool:
    name = file.location.name.lower()
    return name.endswith((".names", ".labels")) or name in ("classes.txt", "labels.txt", "names.txt", "class_names.txt")


def _yolo_of_files(folder: Folder) -> Reading | None:
    stems = set(map(stem_of, folder.images))
    label_files = [file for file in folder.ending_in(".txt") if stem_of(file) in stems or _is_in_labels(file, folder)]
    label_files = [file for file in label_files if stem_of(file) in stems or not _is_list(file, folder)]
    first_lines = [head_of(file, _HEAD_BYTES).lstrip().partition(b"\n")[0] for file in _some_of(label_files)]
    yolo_lines = [line for line in first_lines if _YOLO_LINE.fullmatch(line.removeprefix(b"\xef\xbb\xbf"))]
    if not stems or not yolo_lines or 2 * len(yolo_lines) < len(first_lines):
        return None
    return _reading("yolo", "YOLO's", folder, dict.fromkeys(label_files, "yolo"))


def _is_in_labels(file: Entry, folder: Folder) -> bool:
    return "labels" in names_below(file, folder.root)[:-1]


def _some_of(files: list[Entry]) -> list[Entry]:
    """Return a few files from all over a list. Empty ones tell nothing."""
    files = [file for file in files if file.size_bytes]
    return files[:: max(1, len(files) // _FILES_LOOKED_AT)]


def _reading(format: str, owner: str, folder: Folder, annotations: Mapping[Entry, Role]) -> Reading | None:
    if not annotations:
        return None
    folder.annotations.update(annotations)
    roles: dict[Entry, Role] = dict.fromkeys(folder.images, "data")
    return Reading(
        formats=[format, "images"],
        description=f"images with {owner} boxes",
        accounts_for={*annotations, *folder.images},
        files=partial(folder.file_set, format, roles | dict(annotations)),
        may_pass_over=lambda others: all(_is_list(file, folder) for file in others),
    )


def _is_list(file: Entry, folder: Folder) -> bool:
    """Whether a file is a list of classes or of a split's images, or COCO's captions and keypoints beside its boxes."""
    if file in folder.annotations:
        return False
    stem = stem_of(file).lower()
    is_text = file.location.name.lower().endswith(".txt")
    lists_a_split = is_text and (
        "ImageSets" in file.location.path.split("/")
        or bool(split_in(stem))
        or stem == "trainval"
        or _lists_images(file)
    )
    lists_classes = bool(_CLASS_LISTS.fullmatch(stem)) and file.size_bytes < _LARGEST_LIST_BYTES
    return lists_a_split or lists_classes or stem.startswith(("captions_", "person_keypoints_"))


def _lists_images(file: Entry) -> bool:
    """Whether a text file starts with lines that each hold only the path of an image."""
    lines = head_of(file, _HEAD_BYTES).decode(errors="replace").strip().splitlines()[:2]
    return bool(lines) and all(media_type_of_file(line.strip()) and "," not in line for line in lines)
