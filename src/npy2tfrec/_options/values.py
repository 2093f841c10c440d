"""Reading an option's value, from a flag's text or from a keyword. A bad one raises ValueError with the fix."""

import codecs
import math
import numbers
import re
import string
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple

from .._errors import UsageError, either, option, quoted
from .._format.names import SPLIT_NAME
from .._format.schema import DTYPES, ITEM_BYTES, MAX_RANK, MAX_RECORD_BYTES, NO_CHANNELS, Shape
from .checks import strict_bool

_SHARES = either("train=0.8,val=0.2", '{"train": 0.8, "val": 0.2}')
# Such as 0.8, 80% or 80/20. A longer number, such as a year, may name a split.
_SHARES_WITHOUT_NAMES = re.compile(r"(?:\s*(?:\d{0,2}\.\d+|\d{1,2}\.?|100)\s*%?\s*(?:[-,/:]|$))+")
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
    texts = tuple(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else (str(value),)
    if isinstance(value, bool) or not texts:
        raise ValueError("give a name, or a list of one or more")
    return tuple(sorted(texts)) if isinstance(value, set | frozenset) else texts


def parse_one_text(value: Any) -> str:
    if len(texts := parse_texts(value)) > 1:
        raise ValueError("give one column")
    return texts[0]


def parse_packs(value: Any) -> tuple[tuple[str, tuple[str, ...]], ...]:
    if isinstance(value, Mapping):
        packs = [(str(name), () if members is None else parse_texts(members)) for name, members in value.items()]
    else:
        packs = [
            (name, (members,) if members else ()) for name, _, members in (t.partition("=") for t in parse_texts(value))
        ]
    if not all(name for name, _ in packs) or len(dict(packs)) < len(packs):
        raise ValueError(
            "give each pack a name of its own, as " + either("NAME or NAME=COLS", '"name" or {"name": columns}')
        )
    return tuple(packs)


def _dtype(value: Any) -> str:
    name = getattr(value, "__name__", str(value)).strip().rstrip("_")
    name = _DTYPE_ALIASES.get(name, name)
    if name not in DTYPES:
        raise UsageError(f"{option('dtype')}: there is no type {quoted(name)}.", f"Choose from {', '.join(DTYPES)}.")
    return name


def parse_dtypes(value: Any) -> tuple[tuple[str, str], ...]:
    if isinstance(value, Mapping):
        return tuple((str(columns), _dtype(dtype)) for columns, dtype in value.items())
    if not isinstance(value, str | list | tuple) or not all("=" in text for text in parse_texts(value)):
        raise ValueError(
            either(
                "write COLS=TYPE, as in price=float32 or '*=float32'",
                'give a dict, as in {"price": "float32"} or {"*": "float32"}',
            )
        )
    known = "|".join((*DTYPES, *_DTYPE_ALIASES))
    rules = [
        rule for text in parse_texts(value) for rule in re.findall(rf"(.+?=(?:{known}))(?:,|$)|(.+)", text, re.DOTALL)
    ]
    return tuple((columns, _dtype(dtype)) for columns, _, dtype in ("".join(rule).rpartition("=") for rule in rules))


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


def parse_channel_axes(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{columns}={axis}" for columns, axis in value.items()]
    return tuple(f"{columns}={axis}" for columns, axis in channel_axes(parse_texts(value)).items())


def parse_shares(value: Any) -> tuple[tuple[str, float], ...]:
    if not isinstance(value, str | Mapping | list | tuple) or not value:
        raise ValueError(f"name the splits, as in {_SHARES}")
    if isinstance(value, str) and _SHARES_WITHOUT_NAMES.fullmatch(value):
        raise ValueError(f"a share needs the name of its split, as in {_SHARES}")
    pairs = [p.partition("=")[::2] for p in value.split(",")] if isinstance(value, str) else list(dict(value).items())
    shares = {}
    for name, share in pairs:
        if not SPLIT_NAME.fullmatch(name := name.strip()):
            raise ValueError(f"{quoted(name)} cannot name a split: use letters, digits, '_', '-' and '.'")
        text = str(share).strip() or ("1" if len(pairs) == 1 else "0")
        shares[name] = float(Fraction(text.removesuffix("%")) / (100 if text.endswith("%") else 1))
    if len(shares) < len(pairs) or min(shares.values()) <= 0 or abs(sum(shares.values()) - 1) > 1e-6:
        raise ValueError(f"give one name, or distinct names with shares that add up to 1, as in {_SHARES}")
    return tuple(shares.items())


def parse_header(value: Any) -> bool:
    if not isinstance(value, bool) and isinstance(value, numbers.Integral):  # To pandas, 0 means that there is one.
        raise ValueError("give True if the first row holds names, else False; skip_rows passes over lines above it")
    return strict_bool(value)


def parse_delimiter(value: str) -> str:
    delimiter = _DELIMITER_ALIASES.get(value.lower(), value if value.isspace() else value.strip())
    if not delimiter or not delimiter.isascii() or delimiter.isalnum() or set(delimiter) & set('"\r\n\0'):
        raise ValueError("give ASCII punctuation, such as ; or ::, or else 'tab' or 'whitespace'")
    return delimiter if delimiter.strip(" ") else " "


def parse_escape(value: str) -> str:
    if len(value) != 1 or value not in string.punctuation or value == '"':
        raise ValueError(
            f"give one ASCII punctuation mark, such as a backslash; doubled quotes need no {either('flag', 'option')}"
        )
    return value


def parse_encoding(value: str) -> str:
    "".encode(value)
    return codecs.lookup(value).name.removesuffix("-sig")


class RawType(NamedTuple):
    #: Or "tensor", for what `tf.io.serialize_tensor` wrote.
    dtype: str
    #: None if it follows from the sizes.
    shape: Shape | None


def _raw_type(text: str) -> RawType:
    name, has_shape, axes = text.partition(":")
    if name.strip() == "tensor" and not has_shape:
        return RawType("tensor", None)
    sizes = [size for size in re.split(r"[\s,x()\[\]]+", axes) if size]
    shape = tuple(None if size in ("-1", "?", "None") else int(size) if size.isdecimal() else 0 for size in sizes)
    is_possible = len(shape) <= MAX_RANK - 2 and math.prod(size or 1 for size in shape) <= MAX_RECORD_BYTES
    if name.strip() not in ITEM_BYTES or 0 in shape or shape.count(None) > 1 or not is_possible:
        raise ValueError(f"{_RAW_FORM}. A type is one of {', '.join(ITEM_BYTES)}, and one axis may be -1")
    return RawType(name.strip(), shape if has_shape else None)


def raw_types(specs: Iterable[str]) -> dict[str, RawType]:
    return {name: _raw_type(text) for name, _, text in (spec.rpartition("=") for spec in specs)}


def parse_raw(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping):
        value = [f"{name}={getattr(kind, '__name__', kind)}" for name, kind in value.items()]
    if not all(spec.rpartition("=")[0] for spec in parse_texts(value)):
        raise ValueError(_RAW_FORM)
    raw_types(parse_texts(value))
    return parse_texts(value)
