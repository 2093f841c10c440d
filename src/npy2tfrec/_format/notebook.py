"""A manifest as HTML, for notebooks."""

from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from .._wording import safe, sized
from .schema import Feature

_MAX_ROWS = 30
_MAX_CHARS = 120
# These keep MathJax from reading dollar signs in names as formulas.
_CSS_CLASSES = "tex2jax_ignore mathjax_ignore"


class SplitSize(NamedTuple):
    """How large a split is."""

    rows: int
    shards: int
    bytes: int


def manifest_html(
    folder: str, splits: Mapping[str, SplitSize], features: Sequence[Feature], roles: Mapping[str, str]
) -> str:
    """Return a table of the splits and one of the features. `roles` has the features that are not inputs."""
    title = f"<p>Dataset <code>{_escaped(folder)}</code></p>"
    return f'<div class="{_CSS_CLASSES}">{title}{_split_table(splits)}{_feature_table(features, roles)}</div>'


def _split_table(splits: Mapping[str, SplitSize]) -> str:
    rows = [(name, f"{size.rows:,}", f"{size.shards:,}", sized(size.bytes)) for name, size in splits.items()]
    return _table(("split", "rows", "shards", "size"), rows)


def _feature_table(features: Sequence[Feature], roles: Mapping[str, str]) -> str:
    if len(features) > _MAX_ROWS:
        # Labels and ids go first, or those of a wide table would be cut off.
        features = sorted(features, key=lambda feature: feature.name not in roles)
    rows = []
    for feature in features:
        role = roles.get(feature.name, "input")
        gaps = "yes" if feature.gaps else ""
        rows.append((feature.name, role, feature._type_description, str(feature.shape), gaps))
    return _table(("feature", "role", "type", "shape", "missing values"), rows)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Return an HTML table of the first rows, which says how many more there are."""
    lines = ["".join(f"<td>{_escaped(cell)}</td>" for cell in row) for row in rows[:_MAX_ROWS]]
    if len(rows) > _MAX_ROWS:
        lines.append(f'<td colspan="{len(headings)}">... and {len(rows) - _MAX_ROWS:,} more</td>')
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def _escaped(text: str) -> str:
    """Return text as HTML, without its middle if it is long."""
    if len(text) > _MAX_CHARS:
        half = _MAX_CHARS // 2
        text = f"{text[:half]}...{text[-half:]}"
    return escape(safe(text))
