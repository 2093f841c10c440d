"""The names of a dataset's splits, of the columns that we add, and of the files in its folder."""

import re

MANIFEST = "manifest.json"
REJECTS = "rejects.jsonl"
WORK_FOLDER = ".npy2tfrec-work"
#: The indexes of another tool's files go here. Directly beside those files, they would match that tool's globs.
INDEX_FOLDER = ".npy2tfrec-index"
#: The folder of each export, and the files that we put there.
EXPORTS = {
    "tfds": re.compile(r"dataset_info\.json|features\.json|\w+-\d{5,}\.tfrecord"),
    "dali": re.compile(r"[\w.-]+\.tfrecord\.idx"),
}

#: The hidden column through which a source says which split a row belongs to.
SPLIT_COLUMN = "\0split"
#: The ids of a tile: the position of its first pixel in its picture, and the picture's number if it has no other id.
TILE_OFFSET = "offset"
PICTURE_ID = "id"
MAX_SPLITS = 100
#: A split's name is part of its files' names. It starts with a letter or a digit, and has at most 64 characters.
SPLIT_NAME = re.compile(r"[^\W_][\w.-]{0,63}")

# This matches names such as "train-3f9a1c2e-00000.tfrecord". The tag stands for the run that wrote the file.
_SHARD_OR_INDEX = re.compile(
    r"""
    [\w.-]+ -                       # The split.
    (?P<tag> [0-9a-f]{8} ) -
    (?: task\d+ _ [0-9a-f]{6} - )?  # A cluster's task, and the attempt at it.
    \d{5,}                          # The shard's number.
    \.tfrecord (?: \.gz )? (?: \.index )?
    """,
    re.VERBOSE,
)


def shard_name(split: str, tag: str, number: int, compression: str, task: str = "") -> str:
    """Return a shard's file name. `tag` names its run, and `task` one attempt at one task of a cluster."""
    parts = (split, tag, task, f"{number:05d}")
    stem = "-".join(part for part in parts if part)
    extension = ".tfrecord.gz" if compression == "gzip" else ".tfrecord"
    return stem + extension


def index_name(shard: str) -> str:
    return f"{shard}.index"


def tag_of(file_name: str) -> str | None:
    """Return the tag of the run that wrote a shard or an index, or None for any other file."""
    match = _SHARD_OR_INDEX.fullmatch(file_name)
    return match["tag"] if match else None


def fold_name(number: int) -> str:
    return f"fold{number}"


def is_fold(split: str) -> bool:
    return bool(re.fullmatch(r"fold\d+", split))
