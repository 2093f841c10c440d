"""The options of a conversion, which are both keywords and flags. `declaration.py` says how to add one."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from typing import Any

from .._errors import UsageError
from .._format.names import MAX_SPLITS, fold_name
from .._wording import option, quoted, suggestion
from .allow import Check, parse_allow
from .checks import checked, parse_condition_text, positive_number, switch, unchecked, whole_number
from .declaration import Declaration, Flag, declarations, declare
from .earlier import EarlierDataset
from .selector import ColumnSelector
from .values import (
    parse_channel_axes,
    parse_delimiter,
    parse_dtypes,
    parse_encoding,
    parse_escape,
    parse_header,
    parse_mask_values,
    parse_one_text,
    parse_packs,
    parse_raw,
    parse_shares,
    parse_texts,
    parse_tile,
)

# These are the sections of --help-all.
OUTPUT = "Output"
COLUMNS = "Columns"
MEDIA = "Images and audio"
SPLITS = "Splits"
READING = "Reading"
RESOURCES = "Resources"

# At most one option of each group may be given.
_EXCLUSIVE_GROUPS = (
    ("overwrite", "append"),
    ("append", "like"),
    ("stratify", "group", "ordered", "split_column"),
    ("split", "split_column"),
    ("shuffle", "scheduler"),
)


def _declare_texts(help: str, flag: Flag) -> tuple[str, ...]:
    """Declare an option that takes one text or several, such as names of columns."""
    return declare(help, default=(), parse=parse_texts, accepts="str | Sequence[str] | None", flag=flag)


def _declare_choice(help: str, section: str, choices: tuple[str, ...], default: str | None) -> Any:
    """Declare an option that takes one of a few texts."""

    def parse(value: Any) -> str:
        choice = str(value).lower()
        if choice not in choices:
            raise ValueError(f"choose from {' '.join(choices)}")
        return choice

    accepts = f"Literal[{', '.join(map(repr, choices))}]"
    if default is None:
        accepts += " | None"
    flag = Flag(section, "|".join(choices), choices=choices)
    return declare(help, default=default, parse=parse, accepts=accepts, flag=flag)


@dataclass(frozen=True)
class Options:
    """The checked options of a conversion. `parse` makes them from what a user passed."""

    # Output
    overwrite: bool = declare(
        "Replace an existing dataset.",
        default=False,
        parse=switch,
        flag=Flag(OUTPUT, is_common=True),
        shapes_output=False,
    )
    append: bool = declare(
        "Add rows to an existing dataset.",
        default=False,
        parse=switch,
        flag=Flag(OUTPUT, is_common=True),
    )
    resume: bool = declare(
        "Finish an interrupted run.",
        default=False,
        parse=switch,
        flag=Flag(OUTPUT),
        shapes_output=False,
    )
    shard_mb: float = declare(
        "Limit each shard to N MiB.",
        default=128.0,
        parse=positive_number,
        flag=Flag(OUTPUT, "N", float, is_common=True),
    )
    compression: str | None = _declare_choice(
        "Compress the shards. Default: none.", OUTPUT, choices=("none", "gzip"), default=None
    )
    shuffle: bool = declare(
        "Shuffle the rows on disk, for readers other than ours.", default=False, parse=switch, flag=Flag(OUTPUT)
    )
    stats: bool = declare(
        "Keep the statistics that scaling and encoding need.", default=True, parse=switch, flag=Flag(OUTPUT)
    )
    allow: tuple[str, ...] = declare(
        "Turn off the check that an error names.",
        default=(),
        parse=parse_allow,
        accepts="str | Sequence[str] | None",
        flag=Flag(OUTPUT, "CHECK"),
    )

    # Columns
    label: tuple[str, ...] = _declare_texts(
        "Predict this column. Repeat it for several.", Flag(COLUMNS, "COL", is_common=True)
    )
    id: tuple[str, ...] = _declare_texts(
        "Store this column, but do not give it to the model.", Flag(COLUMNS, "COL", is_common=True)
    )
    select: tuple[str, ...] = _declare_texts(
        "Keep only these columns: names or globs, with commas between.", Flag(COLUMNS, "COLS")
    )
    drop: tuple[str, ...] = _declare_texts("Leave these columns out.", Flag(COLUMNS, "COLS", is_common=True))
    where: str | None = declare(
        "Keep only the rows that match, as in \"age >= 18 and city != 'Oslo'\".",
        default=None,
        parse=parse_condition_text,
        flag=Flag(COLUMNS, "CONDITION"),
    )
    pack: tuple[tuple[str, tuple[str, ...]], ...] = declare(
        "Store numeric columns as one vector. Default: all but label and ids.",
        default=(),
        parse=parse_packs,
        accepts="str | Sequence[str] | Mapping[str, str | Sequence[str] | None] | None",
        flag=Flag(COLUMNS, "NAME[=COLS]"),
    )
    dtype: tuple[tuple[str, str], ...] = declare(
        "Cast these columns, or a pack, to a type.",
        default=(),
        parse=parse_dtypes,
        accepts="str | Sequence[str] | Mapping[str, Any] | None",
        flag=Flag(COLUMNS, "COLS=TYPE"),
    )
    float32: bool = declare("Cast every float64 to float32.", default=False, parse=switch, flag=Flag(COLUMNS))
    one_hot: tuple[str, ...] = _declare_texts("Store this one-hot array as class ids.", Flag(COLUMNS, "COL"))
    categorical: tuple[str, ...] = _declare_texts(
        "Treat these columns as categories, even if they hold numbers.", Flag(COLUMNS, "COLS")
    )
    channel_axis: tuple[str, ...] = declare(
        "This axis of a row holds the array's channels, for scaling and transforms. A volume has none.",
        default=(),
        parse=parse_channel_axes,
        accepts="str | Sequence[str] | Mapping[str, int | str | None] | None",
        flag=Flag(COLUMNS, "COL=AXIS"),
    )
    raw: tuple[str, ...] = declare(
        "Read these bytes or files as a bare array, as in x=float32:28,28 or x=tensor.",
        default=(),
        parse=parse_raw,
        accepts="str | Sequence[str] | Mapping[str, Any] | None",
        flag=Flag(COLUMNS, "COL=DTYPE[:SHAPE]"),
    )
    like: Any = declare(
        "Take the schema and statistics from this dataset.",
        default=None,
        parse=unchecked,
        accepts="str | os.PathLike[str] | Manifest | None",
        flag=Flag(COLUMNS, "DATASET", is_path=True, is_common=True),
        shapes_output=False,
    )

    # Images and audio
    image: tuple[str, ...] = _declare_texts(
        "This column holds the bytes or paths of images, or names for a pattern such as name=imgs/{}.jpg.",
        Flag(MEDIA, "COL[=PATTERN]"),
    )
    audio: tuple[str, ...] = _declare_texts("This column holds sounds, in the same ways.", Flag(MEDIA, "COL[=PATTERN]"))
    boxes: tuple[str, ...] = _declare_texts(
        "This column holds boxes, as xmin, ymin, xmax and ymax in pixels.", Flag(MEDIA, "COL")
    )
    mask: tuple[str, ...] = _declare_texts(
        "This image or array holds a class for each pixel.",
        Flag(MEDIA, "COL"),
    )
    mask_values: tuple[int | str, ...] = declare(
        "List the masks' classes in order, as in 0,255 or '#000000,#ff0000'.",
        default=(),
        parse=parse_mask_values,
        accepts="str | Sequence[int | str] | None",
        flag=Flag(MEDIA, "VALUES"),
    )
    image_dir: str | None = declare(
        "Look for images and sounds here. Default: the source's folder.",
        default=None,
        parse=os.fsdecode,
        accepts="str | os.PathLike[str] | None",
        flag=Flag(MEDIA, "DIR", is_path=True),
    )
    resize: int | None = declare(
        "Shrink images until their shorter side is N.",
        default=None,
        parse=whole_number(1),
        flag=Flag(MEDIA, "N", int, is_common=True),
    )
    tile: tuple[int, ...] | None = declare(
        "Cut images or arrays into tiles of this size.",
        default=None,
        parse=parse_tile,
        accepts="str | Sequence[int] | None",
        flag=Flag(MEDIA, "H,W[,D]"),
    )
    tile_overlap: int | None = declare(
        "Let neighbouring tiles share N pixels.", default=None, parse=whole_number(0), flag=Flag(MEDIA, "N", int)
    )

    # Splits
    split: tuple[tuple[str, float], ...] | None = declare(
        "Divide the rows, as in train=0.8,val=0.2, or name their one split.",
        default=None,
        parse=parse_shares,
        accepts="str | Mapping[str, float] | None",
        flag=Flag(SPLITS, "SHARES", is_common=True),
    )
    folds: int | None = declare(
        "Make K equal splits, for cross-validation.",
        default=None,
        parse=whole_number(2),
        flag=Flag(SPLITS, "K", int),
    )
    stratify: str | None = declare(
        "Keep each class of this column in proportion.",
        default=None,
        parse=parse_one_text,
        flag=Flag(SPLITS, "COL", is_common=True),
    )
    group: str | None = declare(
        "Keep rows with the same value in the same split.",
        default=None,
        parse=parse_one_text,
        flag=Flag(SPLITS, "COL", is_common=True),
    )
    ordered: bool = declare(
        "Hold out the last rows, as a time series needs.",
        default=False,
        parse=switch,
        flag=Flag(SPLITS, is_common=True),
    )
    series: str | None = declare(
        "This column says which time series a row belongs to.",
        default=None,
        parse=parse_one_text,
        flag=Flag(SPLITS, "COL"),
    )
    time: str | None = declare(
        "Sort the rows of each series by this column.",
        default=None,
        parse=parse_one_text,
        flag=Flag(SPLITS, "COL"),
    )
    drop_duplicates: bool = declare(
        "Keep only one of the rows that have the same inputs.",
        default=False,
        parse=switch,
        flag=Flag(SPLITS),
    )
    split_column: str | None = declare(
        "This column names each row's split.", default=None, parse=parse_one_text, flag=Flag(SPLITS, "COL")
    )
    seed: int | None = declare(
        "Seed the splitting and shuffling. Default: 0.",
        default=None,
        parse=whole_number(0),
        flag=Flag(SPLITS, "N", int),
    )

    # Reading
    format: str | None = declare(
        "Read the files in this format, whatever their names.",
        default=None,
        parse=str.lower,
        flag=Flag(READING, "NAME"),
    )
    delimiter: str | None = declare(
        "Fields are separated by this text, or by 'tab' or 'whitespace'.",
        default=None,
        parse=parse_delimiter,
        flag=Flag(READING, "TEXT"),
    )
    header: bool | None = declare("The first row holds names.", default=None, parse=parse_header, flag=Flag(READING))
    header_rows: int | None = declare(
        "The header has N rows.",
        default=None,
        parse=whole_number(1),
        flag=Flag(READING, "N", int),
    )
    quoting: bool | None = declare("Double quotes enclose fields.", default=None, parse=switch, flag=Flag(READING))
    escape: str | None = declare(
        "This character escapes quotes inside a field.",
        default=None,
        parse=parse_escape,
        flag=Flag(READING, "CHAR"),
    )
    skip_rows: int | None = declare(
        "Skip N lines before the table.", default=None, parse=whole_number(0), flag=Flag(READING, "N", int)
    )
    skip_footer: int | None = declare(
        "Skip N rows at the end of each file.",
        default=None,
        parse=whole_number(0),
        flag=Flag(READING, "N", int),
    )
    encoding: str | None = declare(
        "Text is in this encoding, such as cp1252.", default=None, parse=parse_encoding, flag=Flag(READING, "NAME")
    )
    decimal: str | None = _declare_choice("This is the decimal mark.", READING, choices=(".", ","), default=None)
    null: tuple[str, ...] = _declare_texts("This text or number is a missing value too.", Flag(READING, "TOKEN"))
    date_format: str | None = declare(
        "Dates are written in this way, as in %d/%m/%Y.", default=None, parse=str, flag=Flag(READING, "FORMAT")
    )
    array: tuple[str, ...] = _declare_texts(
        "Each cell of these columns is a list of numbers, such as [1, 2].", Flag(READING, "COLS")
    )
    on_error: str = _declare_choice(
        "With skip, unreadable rows go to rejects.jsonl.", READING, choices=("fail", "skip"), default="fail"
    )

    # Resources
    workers: int | None = declare(
        "Use N threads. Default: one for each core.",
        default=None,
        parse=whole_number(1),
        flag=Flag(RESOURCES, "N", int),
        shapes_output=False,
    )
    memory_mb: float = declare(
        "Work within about N MiB.",
        default=256.0,
        parse=positive_number,
        flag=Flag(RESOURCES, "N", float),
        shapes_output=False,
    )
    scheduler: Any = declare(
        "Run on the Dask cluster at this address.",
        default=None,
        parse=unchecked,
        flag=Flag(RESOURCES, "ADDRESS"),
        shapes_output=False,
    )

    #: This is not an option. It describes the dataset that `append=True` adds to, or that `like=` names.
    earlier: EarlierDataset | None = field(default=None, compare=False)

    @classmethod
    def parse(cls, **keywords: Any) -> Options:
        """Return the options that a user's keywords or flags stand for, or raise UsageError."""
        declared = declarations(cls)
        values = {}
        for name, value in keywords.items():
            if name not in declared:
                raise UsageError(f"convert has no option {quoted(name)}.", suggestion(name, declared))
            if not _means_default(name, value, declared[name]):
                values[name] = checked(name, value, declared[name].parse)
        options = cls(**values)._with_folds_as_splits()
        options._check()
        return options

    def _with_folds_as_splits(self) -> Options:
        """Return these options with an equal split for each fold, if they ask for folds."""
        if not self.folds:
            return self
        self._refuse_together("folds", "split", "split_column")
        if self.folds > MAX_SPLITS:
            raise UsageError(f"{option('folds', self.folds)} is too many: the limit is {MAX_SPLITS}.")
        shares = tuple((fold_name(fold), 1 / self.folds) for fold in range(self.folds))
        return replace(self, split=shares)

    def _check(self) -> None:
        """Refuse options that contradict each other, or that would do nothing."""
        for names in _EXCLUSIVE_GROUPS:
            self._refuse_together(*names)
        for rule in ("stratify", "group", "ordered"):
            if getattr(self, rule) and not self.has_shares:
                raise UsageError(
                    f"{option(rule)} says how to split, but there is only one split.",
                    f"Add {option('split', {'train': 0.8, 'val': 0.2})}.",
                )
        if self.tile_overlap and self.tile_overlap >= min(self.tile or [0]):
            raise UsageError(f"{option('tile_overlap')} needs a {option('tile')} whose sides are longer than it is.")
        if self.categorical and not self.stats:
            raise UsageError(f"{option('categorical')} cannot be used with {option('stats', False)}.", "Choose one.")

    def _refuse_together(self, *names: str) -> None:
        """Raise UsageError if more than one of these options is set."""
        used = [option(name) for name in names if getattr(self, name)]
        if len(used) > 1:
            raise UsageError(f"{used[0]} cannot be used with {used[1]}.", "Choose one.")

    def check_series(self, series: str) -> None:
        """Refuse to shuffle or split in a way that scatters the rows of a time series. `series` is its column."""
        # A series stays in order if `ordered` cuts it into stretches, or if `group` keeps it whole in one split.
        splits_at_random = self.has_shares and not self.ordered and self.group != series
        if splits_at_random or self.shuffle:
            cause = option("shuffle", True) if self.shuffle else "This way to split"
            raise UsageError(
                f"{cause} would scatter the time series of {quoted(series)}.",
                f"Cut each series with {option('ordered', True)}, or keep it whole with {option('group', series)}. "
                "The loader shuffles the windows.",
            )

    def changes(self) -> dict[str, Any]:
        """Return the options that shape the output and differ from their defaults, as the manifest records them."""
        changed = {}
        for name, declaration in declarations(Options).items():
            value = getattr(self, name)
            if declaration.shapes_output and value != declaration.default:
                changed[name] = value
        return changed

    def never_reads(self, column: str) -> bool:
        """Return whether a reader may skip a column: `drop` is sure to drop it all, and no other option needs it."""
        drop_patterns = ColumnSelector(self.drop).patterns
        key_columns = [key for key in (self.stratify, self.group, self.split_column, self.series, self.time) if key]
        if column in key_columns or column in (self.where or ""):
            return False
        # A name such as "v.a" can only be looked up if the column "v" has been read.
        if any(name.startswith(f"{column}.") for name in (*key_columns, *drop_patterns)):
            return False
        if column in drop_patterns:
            return True
        return any("*" in pattern and fnmatchcase(column, pattern) for pattern in drop_patterns)

    def stores(self, column: str) -> bool:
        """Return whether a column is sure to be stored, going by its name alone.

        With `like=` no column is, since the other dataset's schema decides.
        """
        is_selected = not self.select or ColumnSelector((*self.select, *self.label, *self.id)).may_pick(column)
        return is_selected and not ColumnSelector(self.drop).may_pick(column) and self.like is None

    def casts(self, column: str) -> bool:
        """Return whether a column's stored type may be fixed beforehand, by `dtype` or by the dataset appended to."""
        return self.append or self.has_dtype_for(column)

    def has_dtype_for(self, column: str) -> bool:
        """Return whether `dtype` names a column."""
        return ColumnSelector([spec for spec, _ in self.dtype]).may_pick(column)

    @property
    def has_shares(self) -> bool:
        """Whether rows are to be divided among several splits or folds."""
        return len(self.split or ()) > 1

    @property
    def merges_splits(self) -> bool:
        """Whether to ignore the splits that the sources declare, such as by folders named train and test."""
        has_one_split = len(self.split or ()) == 1
        return has_one_split or bool(self.split_column) or Check.DECLARED_SPLITS in self.allow

    @property
    def shard_bytes(self) -> int:
        return max(1, int(self.shard_mb * 2**20))

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_mb * 2**20)


def _means_default(name: str, value: Any, declaration: Declaration) -> bool:
    """Return whether a value says that its option was not given, as None and an empty list do."""
    if value is None:
        return True
    if declaration.flag is not None and declaration.flag.is_switch:
        return False  # For a switch, an empty list is a bad value.
    # The user who passes select=[] asks for no columns, and must not get all. An absent flag arrives as ().
    if name == "select" and isinstance(value, list):
        return False
    return isinstance(value, tuple | list) and not value
