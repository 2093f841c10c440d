"""The names of the files in a dataset folder."""

import re

MANIFEST = "manifest.json"
REJECTS = "rejects.jsonl"
WORK_FOLDER = ".npy2tfrec-work"
#: The indexes of another tool's files. Directly beside them, they would match that tool's globs.
INDEX_FOLDER = ".npy2tfrec-index"
#: The hidden column through which a source says which split a row belongs to.
SPLIT_COLUMN = "\0split"
MAX_SPLITS = 100
SPLIT_NAME = re.compile(r"[^\W_][\w.-]{0,63}")

_DATA_FILE = re.compile(r"[\w.-]+-([0-9a-f]{8})-(?:task\d+_[0-9a-f]{6}-)?\d{5,}\.tfrecord(?:\.gz)?(?:\.index)?")

#: The folder of each export, and the files that we put there.
EXPORTS = {
    "tfds": re.compile(r"dataset_info\.json|features\.json|\w+-\d{5,}\.tfrecord"),
    "dali": re.compile(r"[\w.-]+\.tfrecord\.idx"),
}


def shard_name(split: str, tag: str, number: int, compression: str, task: str = "") -> str:
    """`task` sets apart the shards that one attempt at one cluster task writes."""
    stem = "-".join(filter(None, (split, tag, task, f"{number:05d}")))
    return f"{stem}.tfrecord{'.gz' if compression == 'gzip' else ''}"


def index_name(shard: str) -> str:
    return f"{shard}.index"


def fold_name(number: int) -> str:
    return f"fold{number}"


def is_fold(split: str) -> bool:
    return bool(re.fullmatch(r"fold\d+", split))


def tag_of(file_name: str) -> str | None:
    """The tag of the run that wrote a shard or index; None for any other file."""
    match = _DATA_FILE.fullmatch(file_name)
    return match[1] if match else None
