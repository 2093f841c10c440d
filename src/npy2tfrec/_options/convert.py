"""The options of a conversion. Each is declared here once, as a keyword and as a flag."""

import os
from collections.abc import Callable, Container, Iterable, Mapping
from dataclasses import Field, dataclass, field, fields, replace
from fnmatch import fnmatchcase
from typing import Any

from .._errors import UsageError, option, quoted, suggestion
from .._format.names import MAX_SPLITS, fold_name
from .allow import Check, parse_allow
from .checks import checked, positive_number, switch, whole_number
from .values import (
    parse_channel_axes,
    parse_delimiter,
    parse_dtypes,
    parse_encoding,
    parse_escape,
    parse_header,
    parse_one_text,
    parse_packs,
    parse_raw,
    parse_shares,
    parse_texts,
)


def _option(
    section: str,
    help: str,
    metavar: str = "",
    parse: Callable[[Any], Any] = switch,
    default: Any = None,
    *,
    kind: type = str,
    choices: tuple[str, ...] = (),
    shapes_output: bool = True,
) -> Any:
    """A default of () makes a flag repeatable; no metavar makes it a switch, with a --no- form unless it is False."""
    facts = {"section": section, "help": help, "metavar": metavar, "kind": kind, "choices": choices}
    return field(default=default, metadata=facts | {"parse": parse, "shapes_output": shapes_output})


def _choice(section: str, help: str, choices: tuple[str, ...], default: str | None = None) -> Any:
    def parse(value: Any) -> str:
        if str(value).lower() not in choices:
            raise ValueError(f"choose from {' '.join(choices)}")
        return str(value).lower()

    return _option(section, help, "|".join(choices), parse, default, choices=choices)


OUTPUT, COLUMNS, SPLITS, READING, RESOURCES = "Output", "Columns", "Splits", "Reading CSV", "Resources"


@dataclass(frozen=True)
class Options:
    # fmt: off
    overwrite: bool = _option(OUTPUT, "Replace the dataset that is there.", default=False, shapes_output=False)
    append: bool = _option(OUTPUT, "Add rows or a split to the dataset that is there, under its schema.", default=False)
    resume: bool = _option(
        OUTPUT, "Finish an interrupted run. Does nothing if that run completed.", default=False, shapes_output=False)
    shard_mb: float = _option(
        OUTPUT, "Largest size of a shard on disk, in MiB.", "N", positive_number, 128.0, kind=float)
    compression: str | None = _choice(OUTPUT, "Compress the shards. Default: none.", ("none", "gzip"))
    shuffle: bool = _option(OUTPUT, "Shuffle all rows on disk, for other readers.", default=False)
    stats: bool = _option(OUTPUT, "Keep statistics, which normalize=, encode= and inspect use.", default=True)
    allow: tuple[str, ...] = _option(OUTPUT, "Turn off the check that an error names.", "CHECK", parse_allow, ())

    label: tuple[str, ...] = _option(COLUMNS, "The target; there may be several.", "COL", parse_texts, ())
    id: tuple[str, ...] = _option(COLUMNS, "Store this column but do not feed it to the model.", "COL", parse_texts, ())
    select: tuple[str, ...] = _option(
        COLUMNS, "Keep only these: a comma list of names or globs.", "COLS", parse_texts, ())
    drop: tuple[str, ...] = _option(COLUMNS, "Leave these out.", "COLS", parse_texts, ())
    pack: tuple[tuple[str, tuple[str, ...]], ...] = _option(
        COLUMNS, "Store numeric columns as one vector. Default: all but label and ids.", "NAME[=COLS]", parse_packs, ())
    dtype: tuple[tuple[str, str], ...] = _option(
        COLUMNS, "Cast columns or a pack. Overflow is an error.", "COLS=TYPE", parse_dtypes, ())
    float32: bool = _option(COLUMNS, "Cast every float64 to float32.", default=False)
    one_hot: tuple[str, ...] = _option(COLUMNS, "Its last axis is one-hot: store class ids.", "COL", parse_texts, ())
    categorical: tuple[str, ...] = _option(
        COLUMNS, "These are categories, even if integers: keep up to 1,000,000 values each.", "COLS", parse_texts, ())
    channel_axis: tuple[str, ...] = _option(
        COLUMNS, "For scaling: the axis of an array's channels, from 0, or none for one mean of all its values.",
        "COL=AXIS", parse_channel_axes, ())
    raw: tuple[str, ...] = _option(
        COLUMNS, "In TFRecords: these bytes are an array, as in x=float32:28,28 or x=tensor.", "COL=DTYPE[:SHAPE]",
        parse_raw, ())
    image: tuple[str, ...] = _option(
        COLUMNS, "It holds images: their bytes, their paths, or names for a pattern, as in name=imgs/{}.jpg.",
        "COL[=PATTERN]", parse_texts, ())
    image_dir: str | None = _option(
        COLUMNS, "Where a table's or annotation's paths start. Default: its folder.", "DIR", os.fsdecode)
    resize: int | None = _option(
        COLUMNS, "Shrink images until their shorter side is N. Masks and boxes follow.", "N", whole_number(1), kind=int)
    like: Any = _option(
        COLUMNS, "Take schema, label and training statistics from this dataset.", "DATASET", lambda value: value,
        shapes_output=False)

    split: tuple[tuple[str, float], ...] | None = _option(
        SPLITS, "Shares, as in train=0.8,val=0.2, or one name. Default: train.", "SPEC", parse_shares)
    folds: int | None = _option(
        SPLITS, "Equal splits fold0 to fold{K-1}, for cross-validation.", "K", whole_number(2), kind=int)
    stratify: str | None = _option(SPLITS, "Keep each class of this column in proportion.", "COL", parse_one_text)
    group: str | None = _option(SPLITS, "Keep rows with one value of this column in one split.", "COL", parse_one_text)
    ordered: bool = _option(SPLITS, "Cut the splits in row order, as for a time series.", default=False)
    series: str | None = _option(
        SPLITS, "Rows with one value of this column are one time series.", "COL", parse_one_text)
    time: str | None = _option(
        SPLITS, "Put the rows in this column's order, within each series.", "COL", parse_one_text)
    drop_duplicates: bool = _option(
        SPLITS, "Keep one row for each distinct input. A held-out row wins over one of train.", default=False)
    split_column: str | None = _option(SPLITS, "This column names each row's split.", "COL", parse_one_text)
    seed: int | None = _option(SPLITS, "Seed for splitting and shuffling. Default: 0.", "N", whole_number(0), kind=int)

    format: str | None = _option(READING, "The format of the files, whatever their extension.", "NAME", str.lower)
    delimiter: str | None = _option(READING, "Such as ; or ::, or 'tab' or 'whitespace'.", "TEXT", parse_delimiter)
    header: bool | None = _option(READING, "Whether the first row holds names.", parse=parse_header)
    header_rows: int | None = _option(
        READING, "Rows in the header: names, then units or further levels.", "N", whole_number(1), kind=int)
    quoting: bool | None = _option(READING, "Whether double quotes enclose fields, or are only text.")
    escape: str | None = _option(READING, "Escapes quotes inside a field, as a backslash does.", "CHAR", parse_escape)
    skip_rows: int | None = _option(READING, "Lines to pass over before the table.", "N", whole_number(0), kind=int)
    skip_footer: int | None = _option(
        READING, "Rows to leave out at the end of each file. With 0, totals are data.", "N", whole_number(0), kind=int)
    encoding: str | None = _option(READING, "Such as utf-8, utf-16 or cp1252.", "NAME", parse_encoding)
    decimal: str | None = _choice(READING, "The decimal mark.", (".", ","))
    null: tuple[str, ...] = _option(
        READING, "Also count this text or number as missing, in every column.", "TOKEN", parse_texts, ())
    date_format: str | None = _option(READING, "How dates are written, as in %d/%m/%Y.", "FORMAT", str)
    array: tuple[str, ...] = _option(
        READING, "Each cell of these holds numbers, as [1, 2], [1 2] or 1 2.", "COLS", parse_texts, ())
    on_error: str = _choice(READING, "With skip, unreadable rows go to rejects.jsonl.", ("fail", "skip"), "fail")

    workers: int | None = _option(
        RESOURCES, "Threads. Default: the usable cores.", "N", whole_number(1), kind=int, shapes_output=False)
    memory_mb: float = _option(
        RESOURCES, "Working memory, in MiB.", "N", positive_number, 256.0, kind=float, shapes_output=False)
    scheduler: Any = _option(
        RESOURCES, "Run on the Dask cluster at this address.", "ADDRESS", lambda value: value, shapes_output=False)
    # fmt: on

    #: No option: what a reader should assume of a file that does not tell, since an earlier run read with it.
    assumed: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @classmethod
    def parse(cls, **given: Any) -> "Options":
        if (no_stats := given.pop("no_stats", None)) is not None:
            given["stats"] = not checked("no_stats", no_stats, switch)
        known = {one.name: one for one in declared_options()}
        values = {}
        for name, value in given.items():
            if name not in known:
                raise UsageError(f"convert has no option {quoted(name)}.", suggestion(name, known))
            is_empty = isinstance(value, tuple | list) and not value and (name, value) != ("select", [])
            if value is not None and not (is_empty and known[name].metadata["metavar"]):
                values[name] = checked(name, value, known[name].metadata["parse"])
        options = cls(**values)
        if options.folds and (options.split or options.split_column):
            rival = option("split" if options.split else "split_column")
            raise UsageError(f"{option('folds')} cannot be used with {rival}.", "Choose one.")
        if options.folds and options.folds > MAX_SPLITS:
            raise UsageError(f"{option('folds', options.folds)} is too many: the limit is {MAX_SPLITS}.")
        if options.folds:
            options = replace(options, split=tuple((fold_name(k), 1 / options.folds) for k in range(options.folds)))
        options._check()
        return options

    def _check(self) -> None:
        rules = ("stratify", "group", "ordered", "split_column")
        for rivals in (
            ("overwrite", "append"),
            ("append", "like"),
            rules,
            ("split", "split_column"),
            ("shuffle", "scheduler"),
        ):
            if len(used := [option(name) for name in rivals if getattr(self, name)]) > 1:
                raise UsageError(f"{used[0]} cannot be used with {used[1]}.", "Choose one.")
        for rule in rules[:3]:
            if getattr(self, rule) and not self.has_shares:
                raise UsageError(
                    f"{option(rule)} says how to split, but there is only one split.",
                    f"Add {option('split', {'train': 0.8, 'val': 0.2})}.",
                )
        if self.categorical and not self.stats:
            raise UsageError(f"{option('categorical')} cannot be used with {option('stats', False)}.", "Choose one.")

    def check_series(self, series: str) -> None:
        """Its rows must stay in order, and next to each other in their split."""
        is_random = self.has_shares and not self.ordered and self.group != series
        if is_random or self.shuffle:
            raise UsageError(
                f"{option('shuffle', True) if self.shuffle else 'This way to split'} would scatter the time series "
                f"of {quoted(series)}.",
                f"Cut each series with {option('ordered', True)}, or keep it whole with {option('group', series)}. "
                "The loader shuffles the windows.",
            )

    def changes(self) -> dict[str, Any]:
        """The options that shape the output and differ from their defaults."""
        shaping = (one for one in declared_options() if one.metadata["shapes_output"])
        return {one.name: value for one in shaping if (value := getattr(self, one.name)) != one.default}

    def never_reads(self, column: str) -> bool:
        """Whether `drop` names just this column, or has a glob for it, and no split depends on it."""
        patterns = [pattern for spec in self.drop for pattern in (spec, *map(str.strip, spec.split(",")))]
        keys = filter(None, (self.stratify, self.group, self.split_column, self.series, self.time))
        if any(f"{name}.".startswith(f"{column}.") for name in (*keys, *(p for p in patterns if p != column))):
            return False
        return column in patterns or any("*" in pattern and fnmatchcase(column, pattern) for pattern in patterns)

    def stores(self, column: str) -> bool:
        """Whether it is sure to be stored, going by its name alone."""
        is_selected = not self.select or picks((*self.select, *self.label, *self.id), column)
        return is_selected and not picks(self.drop, column) and self.like is None

    def casts(self, column: str) -> bool:
        """Whether its stored type may be fixed beforehand."""
        return self.append or picks([spec for spec, _ in self.dtype], column)

    @property
    def has_shares(self) -> bool:
        """Whether rows are to be divided among several splits or folds."""
        return len(self.split or ()) > 1

    @property
    def merges_splits(self) -> bool:
        """Whether the splits that the sources declare are to be ignored."""
        has_one_split = len(self.split or ()) == 1
        return has_one_split or bool(self.split_column) or Check.DECLARED_SPLITS in self.allow

    @property
    def shard_bytes(self) -> int:
        return max(1, int(self.shard_mb * 2**20))

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_mb * 2**20)


def matches(pattern: str, column: str) -> bool:
    """A glob, or the name of a parent, picks several columns."""
    return fnmatchcase(column, pattern) or column.startswith(f"{pattern}.")


def picks(specs: Iterable[str], column: str, columns: Container[str] = ()) -> bool:
    """Whether comma lists of names and globs pick a column. The name of one of `columns` picks only that one."""
    patterns = []
    for spec in specs:
        patterns += [spec] if spec in columns else [spec, *map(str.strip, spec.split(","))]
    return any(pattern == column or (pattern not in columns and matches(pattern, column)) for pattern in patterns)


def declared_options() -> list[Field]:
    return [one for one in fields(Options) if one.metadata]
