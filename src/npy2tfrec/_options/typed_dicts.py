"""The options as keywords, for type checkers and editors. Do not edit: scripts/write_typed_dicts.py writes this."""

import os
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import Any, Literal, TypedDict

from .._format.manifest import Manifest


class ConvertKeywords(TypedDict, total=False):
    """The keywords that `Options.parse` takes."""

    overwrite: bool
    append: bool
    resume: bool
    shard_mb: float
    compression: Literal["none", "gzip"] | None
    shuffle: bool
    stats: bool
    allow: str | Sequence[str] | None
    label: str | Sequence[str] | None
    id: str | Sequence[str] | None
    select: str | Sequence[str] | None
    drop: str | Sequence[str] | None
    where: str | None
    pack: str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None
    dtype: str | Sequence[str] | Mapping[str, Any] | None
    float32: bool
    one_hot: str | Sequence[str] | None
    categorical: str | Sequence[str] | None
    channel_axis: str | Sequence[str] | Mapping[str, int | str | None] | None
    raw: str | Sequence[str] | Mapping[str, Any] | None
    like: str | os.PathLike[str] | Manifest | None
    image: str | Sequence[str] | None
    audio: str | Sequence[str] | None
    boxes: str | Sequence[str] | None
    mask: str | Sequence[str] | None
    mask_values: str | Sequence[int | str] | None
    image_dir: str | os.PathLike[str] | None
    resize: int | None
    tile: str | Sequence[int] | None
    tile_overlap: int | None
    split: str | Mapping[str, float] | None
    folds: int | None
    stratify: str | None
    group: str | None
    ordered: bool
    series: str | None
    time: str | None
    drop_duplicates: bool
    split_column: str | None
    seed: int | None
    format: str | None
    delimiter: str | None
    header: bool | None
    header_rows: int | None
    quoting: bool | None
    escape: str | None
    skip_rows: int | None
    skip_footer: int | None
    encoding: str | None
    decimal: Literal[".", ","] | None
    null: str | Sequence[str] | None
    date_format: str | None
    array: str | Sequence[str] | None
    on_error: Literal["fail", "skip"]
    workers: int | None
    memory_mb: float
    scheduler: Any


class ReadKeywords(TypedDict, total=False):
    """The keywords that `ReadOptions.parse` takes."""

    batch_size: int
    drop_remainder: bool
    shuffle: bool | Literal["rows"]
    seed: int | None
    balance: bool | Mapping[Any, float]
    bucket_by: str | None
    fold: int | None
    where: str | None
    preprocessor: Any
    features: str | Sequence[str] | None
    label: str | Sequence[str] | Literal[False] | None
    sample_weight: str | None
    as_dict: bool
    missing: Literal["nan", "mean", "mask"] | Mapping[str, Any] | None
    normalize: bool
    normalize_label: bool
    encode: bool | Literal["labels", "ids"]
    one_hot: bool
    pad: bool | int
    truncate: bool
    pad_value: float | Mapping[str, Any] | None
    mask: bool
    transform: Any
    image_size: Sequence[int] | None
    channels: Literal[1, 3, 4]
    sample_rate: int | None
    decode: bool
    window: int | None
    horizon: int | Iterable[int]
    sampling_rate: int
    future: str | Sequence[str] | None
    stride: int
    max_gap: timedelta | float | None
    rank: int
    world_size: int
    epoch: int
    start_batch: int
    memory_mb: float
    cache_dir: str | os.PathLike[str] | None
    cache_mb: float | None
    allow: str | Sequence[str] | None
