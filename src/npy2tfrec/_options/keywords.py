"""The options as typed keyword arguments, for editors, type checkers and `help()`.

Their types stand here. Their defaults, checks and descriptions stand in `convert.py` and `load.py`.
"""

import inspect
import os
import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import Field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict, TypeVar

if TYPE_CHECKING:
    from datetime import timedelta

    from .._format.manifest import Manifest

Documented = TypeVar("Documented", bound=Callable[..., Any])

Path: TypeAlias = "str | os.PathLike[str]"
Dataset: TypeAlias = "str | os.PathLike[str] | Manifest"


class ConvertKeywords(TypedDict, total=False):
    overwrite: "bool"
    append: "bool"
    resume: "bool"
    shard_mb: "float"
    compression: "Literal['none', 'gzip'] | None"
    shuffle: "bool"
    stats: "bool"
    allow: "str | Sequence[str] | None"
    label: "str | Sequence[str] | None"
    id: "str | Sequence[str] | None"
    select: "str | Sequence[str] | None"
    drop: "str | Sequence[str] | None"
    pack: "str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None"
    dtype: "str | Sequence[str] | Mapping[str, Any] | None"
    float32: "bool"
    one_hot: "str | Sequence[str] | None"
    categorical: "str | Sequence[str] | None"
    channel_axis: "str | Sequence[str] | Mapping[str, int | str | None] | None"
    raw: "str | Sequence[str] | Mapping[str, Any] | None"
    image: "str | Sequence[str] | None"
    image_dir: "str | os.PathLike[str] | None"
    resize: "int | None"
    like: "str | os.PathLike[str] | Manifest | None"
    split: "str | Mapping[str, float] | None"
    folds: "int | None"
    stratify: "str | None"
    group: "str | None"
    ordered: "bool"
    series: "str | None"
    time: "str | None"
    drop_duplicates: "bool"
    split_column: "str | None"
    seed: "int | None"
    format: "str | None"
    delimiter: "str | None"
    header: "bool | None"
    header_rows: "int | None"
    quoting: "bool | None"
    escape: "str | None"
    skip_rows: "int | None"
    skip_footer: "int | None"
    encoding: "str | None"
    decimal: "Literal['.', ','] | None"
    null: "str | Sequence[str] | None"
    date_format: "str | None"
    array: "str | Sequence[str] | None"
    on_error: "Literal['fail', 'skip']"
    workers: "int | None"
    memory_mb: "float"
    scheduler: "Any"


class ReadKeywords(TypedDict, total=False):
    batch_size: "int"
    drop_remainder: "bool"
    shuffle: "bool | Literal['rows']"
    seed: "int | None"
    balance: "bool | Mapping[Any, float]"
    bucket_by: "str | None"
    fold: "int | None"
    features: "str | Sequence[str] | None"
    label: "str | Sequence[str] | Literal[False] | None"
    sample_weight: "str | None"
    as_dict: "bool"
    missing: "Literal['nan', 'mean', 'mask'] | Mapping[str, Any] | None"
    normalize: "bool"
    normalize_label: "bool"
    encode: "bool | Literal['labels', 'ids']"
    one_hot: "bool"
    pad: "bool | int"
    truncate: "bool"
    pad_value: "float | Mapping[str, Any] | None"
    mask: "bool"
    image_size: "Sequence[int] | None"
    channels: "Literal[1, 3, 4]"
    decode: "bool"
    window: "int | None"
    horizon: "int | Iterable[int]"
    stride: "int"
    max_gap: "timedelta | float | None"
    rank: "int"
    world_size: "int"
    epoch: "int"
    start_batch: "int"
    memory_mb: "float"
    cache_dir: "str | os.PathLike[str] | None"
    cache_mb: "float | None"
    allow: "str | Sequence[str] | None"


def with_options(keywords: Any, options: Iterable[Field]) -> Callable[[Documented], Documented]:
    """Shows each option in place of `**options`: in the signature, and in that line of the docstring's `Args:`."""
    types = {name: kind.__forward_arg__ for name, kind in keywords.__annotations__.items()}
    parameters, lines = [], []
    for own in options:
        default = None if own.default == () else own.default
        kind = inspect.Parameter.KEYWORD_ONLY
        parameters.append(inspect.Parameter(own.name, kind, default=default, annotation=types[own.name]))
        lines.append(textwrap.fill(f"{own.name}: {own.metadata['help']}", 110, subsequent_indent="    "))

    def decorate(documented: Documented) -> Documented:
        function: Any = getattr(documented, "__init__") if isinstance(documented, type) else documented  # noqa: B009
        signature = inspect.signature(function)
        function.__signature__ = signature.replace(parameters=[*list(signature.parameters.values())[:-1], *parameters])
        before, _, after = inspect.cleandoc(documented.__doc__ or "").partition("    **options:")
        rest = after.partition("\n")[2]
        documented.__doc__ = f"{before}{textwrap.indent(chr(10).join(lines), '    ')}\n{rest}"
        return documented

    return decorate
