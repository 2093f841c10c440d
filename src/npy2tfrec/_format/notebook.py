"""A manifest as HTML, for notebooks."""

from collections.abc import Mapping, Sequence
from html import escape

from .._errors import safe, sized
from .schema import Feature

_MAX_ROWS = 30
_MAX_CHARS = 120


def _text(value: str) -> str:
    shown = value if len(value) <= _MAX_CHARS else f"{value[: _MAX_CHARS // 2]}...{value[-_MAX_CHARS // 2 :]}"
    return escape(safe(shown))


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = ["".join(f"<td>{_text(cell)}</td>" for cell in row) for row in rows[:_MAX_ROWS]]
    if len(rows) > _MAX_ROWS:
        lines.append(f'<td colspan="{len(headings)}">... and {len(rows) - _MAX_ROWS:,} more</td>')
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><thead><tr>{head}</tr></thead><tbody>{body}</tbody></table>"


def manifest_html(
    folder: str, splits: Mapping[str, tuple[int, int, int]], features: Sequence[Feature], roles: Mapping[str, str]
) -> str:
    """`splits` has the rows, shards and bytes of each. `roles` has the features that are not inputs."""
    split_rows = [(name, f"{rows:,}", f"{shards:,}", sized(size)) for name, (rows, shards, size) in splits.items()]
    if len(features) > _MAX_ROWS:  # Or the label of a wide table would be cut off.
        features = sorted(features, key=lambda feature: feature.name not in roles)
    feature_rows = [
        (f.name, roles.get(f.name, "input"), f._kind, str(f.shape), "yes" if f.gaps else "") for f in features
    ]
    return (
        # The classes keep MathJax from reading dollar signs in names.
        f'<div class="tex2jax_ignore mathjax_ignore"><p>Dataset <code>{_text(folder)}</code></p>'
        f"{_table(('split', 'rows', 'shards', 'size'), split_rows)}"
        f"{_table(('feature', 'role', 'type', 'shape', 'gaps'), feature_rows)}</div>"
    )
