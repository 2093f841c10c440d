"""Parsers of the options of a conversion.

Each takes a flag's text or a keyword's value. It returns the one form that `Options` holds, or raises a ValueError
that says what to give instead.
"""

import codecs
import math
import numbers
import re
import string
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from .._errors import UsageError
from .._format.names import SPLIT_NAME
from .._format.schema import DTYPES, ITEM_BYTES, MAX_RANK, MAX_RECORD_BYTES, NO_CHANNELS, Shape
from .._wording import either, option, quoted
from .checks import strict_bool

_SHARES_EXAMPLE = either("train=0.8,val=0.2", '{"train": 0.8, "val": 0.2}')
# This matches 0.8, 80% or 80/20. It leaves out whole numbers above 100, since a year may name a split.
_SHARES_WITHOUT_NAMES = re.compile(r"(?:\s*(?:\d{0,2}\.\d+|\d{1,2}\.?|100)\s*%?\s*(?:[-,/:]|$))+")
_SHARES_TOLERANCE = 1e-6
_RAW_FORM = "write " + either(
    "COL=DTYPE[:SHAPE] or COL=tensor, as in x=float32:28,28", '{"x": "float32:28,28"} or {"x": "tensor"}'
)
_DTYPE_ALIASES = {"str": "string", "text": "string", "bytes": "binary", "int": "int64", "float": "float64"}
_DELIMITER_ALIASES = {
    "tab": "\t",
    "\\t": "\t",
    "whitespace": " ",
    "space": " ",
    "\\s+": " ",
    "comma": ",",
    "semicolon": ";",
    "pipe": "|",
}


def parse_texts(value: Any) -> tuple[str, ...]:
    """Return one value, or each of a collection, as text. A set is sorted, so that every run has the same order."""
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    texts = tuple(map(str, value)) if is_collection else (str(value),)
    if isinstance(value, bool) or not texts:
        raise ValueError("give a name, or a list of one or more")
    if isinstance(value, set | frozenset):
        return tuple(sorted(texts))
    return texts


def parse_one_text(value: Any) -> str:
    """Return the name of a column, given alone or in a list of one."""
    texts = parse_texts(value)
    if len(texts) > 1:
        raise ValueError("give one column")
    return texts[0]


def parse_packs(value: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """Return each pack's name and columns, from a dict or from NAME[=COLS].

    A pack is one vector feature that is made of several numeric columns. An empty tuple of columns stands for the
    default, which is all but the labels and ids.
    """
    packs = []
    if isinstance(value, Mapping):
        for name, columns in value.items():
            packs.append((str(name), () if columns is None else parse_texts(columns)))
    else:
        for text in parse_texts(value):
            name, _, columns = text.partition("=")
            packs.append((name, (columns,) if columns else ()))
    names = [name for name, _ in packs]
    if "" in names or len(set(names)) < len(names):
        form = either("NAME or NAME=COLS", '"name" or {"name": columns}')
        raise ValueError(f"give each pack a name of its own, as {form}")
    return tuple(packs)


def parse_dtypes(value: Any) -> tuple[tuple[str, str], ...]:
    """Return pairs of columns and the type to cast them to, from a dict or from COLS=TYPE."""
    if isinstance(value, Mapping):
        return tuple((str(columns), _dtype_name(dtype)) for columns, dtype in value.items())
    if not isinstance(value, str | list | tuple) or not all("=" in text for text in parse_texts(value)):
        raise ValueError(
            either(
                "write COLS=TYPE, as in price=float32 or '*=float32'",
                'give a dict, as in {"price": "float32"} or {"*": "float32"}',
            )
        )
    casts = []
    for text in parse_texts(value):
        for rule in _split_dtype_rules(text):
            columns, _, dtype = rule.rpartition("=")
            casts.append((columns, _dtype_name(dtype)))
    return tuple(casts)


def _split_dtype_rules(text: str) -> list[str]:
    """Split text such as "a,b=int8,c=float32" into its rules.

    Commas also separate columns, so only one that follows a known type ends a rule. Any remainder is one more rule.
    """
    known_types = "|".join((*DTYPES, *_DTYPE_ALIASES))
    # The first group is a rule that ends in a known type, and the second is the remainder.
    pieces = re.findall(rf"(.+?=(?:{known_types}))(?:,|$)|(.+)", text, re.DOTALL)
    return [rule or remainder for rule, remainder in pieces]


def _dtype_name(dtype: Any) -> str:
    """Return our name for a type that is given as text, as a Python type or as a NumPy one, such as `np.bool_`."""
    name = getattr(dtype, "__name__", str(dtype)).strip().rstrip("_")
    name = _DTYPE_ALIASES.get(name, name)
    if name not in DTYPES:
        raise UsageError(f"{option('dtype')}: there is no type {quoted(name)}.", f"Choose from {', '.join(DTYPES)}.")
    return name


def parse_channel_axes(value: Any) -> tuple[str, ...]:
    """Return each channel axis as COL=AXIS, from a dict or from such texts."""
    if isinstance(value, Mapping):
        value = [f"{columns}={axis}" for columns, axis in value.items()]
    axes = channel_axes(parse_texts(value))
    return tuple(f"{columns}={axis}" for columns, axis in axes.items())


def channel_axes(specs: Iterable[str]) -> dict[str, int | str]:
    """Return the axis, or NO_CHANNELS, that each "COL=AXIS" gives its columns."""
    axes: dict[str, int | str] = {}
    for spec in specs:
        columns, _, axis = spec.rpartition("=")
        axis = axis.strip().lower()
        if not columns or not re.fullmatch(rf"-?[0-9]+|{NO_CHANNELS}", axis):
            raise ValueError(
                either("write COL=AXIS, as in x=0 or x=none", 'give a dict, as in {"x": 0} or {"x": "none"}')
            )
        axes[columns] = axis if axis == NO_CHANNELS else int(axis)
    return axes


def parse_shares(value: Any) -> tuple[tuple[str, float], ...]:
    """Return each split's name and share, from one name, a dict, pairs, or text such as "train=0.8,val=20%"."""
    pairs = _share_pairs(value)
    # A name without a share takes all rows if it is alone. Among others it takes none, which is refused below.
    default_share = "1" if len(pairs) == 1 else "0"
    shares = {}
    for name, share in pairs:
        name = name.strip()
        if not SPLIT_NAME.fullmatch(name):
            raise ValueError(f"{quoted(name)} cannot name a split: use letters, digits, '_', '-' and '.'")
        shares[name] = _parse_share(str(share).strip() or default_share)
    has_repeated_name = len(shares) < len(pairs)
    if has_repeated_name or min(shares.values()) <= 0 or abs(sum(shares.values()) - 1) > _SHARES_TOLERANCE:
        raise ValueError(f"give one name, or distinct names with shares that add up to 1, as in {_SHARES_EXAMPLE}")
    return tuple(shares.items())


def _share_pairs(value: Any) -> list[tuple[str, Any]]:
    """Return each split's name and share as they were written."""
    if not isinstance(value, str | Mapping | list | tuple) or not value:
        raise ValueError(f"name the splits, as in {_SHARES_EXAMPLE}")
    if not isinstance(value, str):
        return list(dict(value).items())
    if _SHARES_WITHOUT_NAMES.fullmatch(value):
        raise ValueError(f"a share needs the name of its split, as in {_SHARES_EXAMPLE}")
    pairs = []
    for piece in value.split(","):
        name, _, share = piece.partition("=")
        pairs.append((name, share))
    return pairs


def _parse_share(text: str) -> float:
    """Return the value of text such as 0.8, 4/5 or 80%."""
    if text.endswith("%"):
        return float(Fraction(text.removesuffix("%")) / 100)
    return float(Fraction(text))


def parse_header(value: Any) -> bool:
    """Accept only a bool. Unlike other switches it refuses 0, which to pandas means that there is a header."""
    if not isinstance(value, bool) and isinstance(value, numbers.Integral):
        raise ValueError("give True if the first row holds names, else False; skip_rows skips lines above it")
    return strict_bool(value)


def parse_delimiter(value: str) -> str:
    """Return the characters between fields, given as they are or by name. One space stands for any whitespace."""
    if value.lower() in _DELIMITER_ALIASES:
        return _DELIMITER_ALIASES[value.lower()]
    delimiter = value if value.isspace() else value.strip()
    if not delimiter or not delimiter.isascii() or delimiter.isalnum() or set(delimiter) & set('"\r\n\0'):
        raise ValueError("give ASCII punctuation, such as ; or ::, or else 'tab' or 'whitespace'")
    return delimiter if delimiter.strip(" ") else " "


def parse_escape(value: str) -> str:
    """Accept one punctuation mark other than a double quote."""
    if len(value) != 1 or value not in string.punctuation or value == '"':
        raise ValueError(
            f"give one ASCII punctuation mark, such as a backslash; doubled quotes need no {either('flag', 'option')}"
        )
    return value


def parse_encoding(value: str) -> str:
    """Return the standard name of a text encoding, without the suffix that asks for a byte-order mark."""
    "".encode(value)  # This refuses codecs that are not for text, such as hex, which `lookup` would accept.
    return codecs.lookup(value).name.removesuffix("-sig")


class RawType(NamedTuple):
    """The array that a feature of bytes holds, in another tool's TFRecords."""

    #: The type of the items, or "tensor" for what `tf.io.serialize_tensor` wrote.
    dtype: str
    #: This is None if the shape follows from the sizes of the values.
    shape: Shape | None


def parse_raw(value: Any) -> tuple[str, ...]:
    """Return each raw feature as COL=DTYPE[:SHAPE], from a dict or from such texts."""
    if isinstance(value, Mapping):
        value = [f"{name}={getattr(dtype, '__name__', dtype)}" for name, dtype in value.items()]
    specs = parse_texts(value)
    for spec in specs:
        name, _, _ = spec.rpartition("=")
        if not name:
            raise ValueError(_RAW_FORM)
    raw_types(specs)  # This refuses a bad type or shape.
    return specs


def raw_types(specs: Iterable[str]) -> dict[str, RawType]:
    """Return the type that each "COL=DTYPE[:SHAPE]" gives its column."""
    types = {}
    for spec in specs:
        name, _, type_text = spec.rpartition("=")
        types[name] = _parse_raw_type(type_text)
    return types


def _parse_raw_type(text: str) -> RawType:
    dtype, colon, shape_text = text.partition(":")
    dtype = dtype.strip()
    if dtype == "tensor" and not colon:
        return RawType("tensor", None)
    shape = _parse_shape(shape_text)
    if dtype not in ITEM_BYTES or shape is None or not _is_storable(shape):
        raise ValueError(f"{_RAW_FORM}. A type is one of {', '.join(ITEM_BYTES)}, and one axis may be -1")
    return RawType(dtype, shape if colon else None)


def _parse_shape(text: str) -> Shape | None:
    """Return the shape in text such as 28,28 or 28x28 or (-1, 3), or None if the text is no shape."""
    sizes: list[int | None] = []
    for word in re.findall(r"[^\s,x()\[\]]+", text):  # Spaces, commas, "x" and brackets all separate the sizes.
        if word in ("-1", "?", "None"):
            sizes.append(None)
        elif word.isdecimal():
            sizes.append(int(word))
        else:
            return None
    return tuple(sizes)


def _is_storable(shape: Shape) -> bool:
    """Return whether a record can hold an array of this shape. No axis may be empty, and only one may be unknown."""
    known_sizes = [size for size in shape if size is not None]
    if 0 in known_sizes or shape.count(None) > 1:
        return False
    # The feature may get two more axes: one for the steps of a SequenceExample, and one if a key holds several arrays.
    return len(shape) <= MAX_RANK - 2 and math.prod(known_sizes) <= MAX_RECORD_BYTES


def parse_tile(value: Any) -> tuple[int, ...]:
    """Return the sides of a tile, given as "256,256" or as a sequence."""
    sides = [text.strip() for item in parse_texts(value) for text in re.split("[,x]", item)]
    if len(sides) not in (2, 3) or not all(side.isdecimal() and int(side) > 0 for side in sides):
        raise ValueError(f"give two or three sides, as in {either('256,256', '(256, 256)')}")
    if math.prod(map(int, sides)) > MAX_RECORD_BYTES // 8:
        raise ValueError("such a tile would not fit a record")
    return tuple(map(int, sides))


def parse_mask_values(value: Any) -> tuple[int | str, ...]:
    """Return numbers, or colours in lower case, given as a comma list or as a sequence."""
    texts = [text.strip().lower() for item in parse_texts(value) for text in item.split(",")]
    are_numbers = all(re.fullmatch(r"-?[0-9]+", text) for text in texts)
    are_colours = any(all(re.fullmatch(f"#[0-9a-f]{{{digits}}}", text) for text in texts) for digits in (6, 8))
    values = tuple(map(int, texts)) if are_numbers else tuple(texts)
    if not (are_numbers or are_colours) or len(set(values)) < len(values):
        raise ValueError(
            "give each class once, all as numbers such as 0,255 or all as colours such as '#000000,#ff0000'"
        )
    return values
