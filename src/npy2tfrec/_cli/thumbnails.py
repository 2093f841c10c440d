"""Rows as pictures, for `inspect --plot`: arrays that look like images, and images with their labels."""

from typing import Any

import numpy as np

from .._columns.column import Column
from .._format.manifest import Manifest
from .._format.schema import Feature
from .terminal import shortened
from .text.values import cell_text

_THUMBNAILS = 8
_SMALLEST_IMAGE = 8
_MOST_BOXES = 50


def is_picture(feature: Feature) -> bool:
    if feature.is_text or feature.classes or "complex" in feature.dtype or not 2 <= len(feature.shape) <= 4:
        return bool(feature.media)
    return sum(size is None or size >= _SMALLEST_IMAGE for size in feature.shape) >= 2


def _picture(column: Column) -> np.ndarray | None:
    """One row as height, width and maybe colours, scaled to 0..1. A volume shows its middle slice."""
    if any(not len(level) or level.min() != level.max() for level in column.lengths):
        return None
    values = column.values.reshape(*(int(level[0]) for level in column.lengths), *column.values.shape[1:]).squeeze()
    if values.ndim == 3 and values.shape[0] == 3 and values.shape[-1] > 4:
        values = values.transpose(1, 2, 0)
    while values.ndim > 2 and not (values.ndim == 3 and values.shape[-1] == 3):
        values = values[..., 0] if values.shape[-1] <= 4 else values[len(values) // 2]
    if values.ndim < 2 or not values.size:
        return None
    values = np.nan_to_num(
        values[:: -(-len(values) // 256), :: -(-values.shape[1] // 256)].astype(np.float64), posinf=0, neginf=0
    )
    return (values - values.min()) / (np.ptp(values) or 1)


def _decoded(feature: Feature, row: Column, is_target: bool) -> tuple[np.ndarray, tuple[int, int, int, int]]:
    """A small copy, and its extent in the pixels of the whole."""
    assert feature.media_type
    preview = feature.media_type.preview(row.values[0].as_py(), is_target=is_target)
    return preview.pixels, (0, preview.width, preview.height, 0)


def _draw_boxes(axes: Any, boxes: np.ndarray, classes: list[bytes], known: dict[bytes, int]) -> None:
    for number, (left, top, right, bottom) in enumerate(boxes[:_MOST_BOXES].tolist()):
        name = classes[number] if number < len(classes) else b""
        colour = f"C{known.setdefault(name, len(known)) % 10}"
        axes.plot([left, right, right, left, left], [top, top, bottom, bottom, top], colour, linewidth=0.8)
        text = shortened(name.decode(errors="replace"), 12)
        axes.text(
            left, top, text, color="white", fontsize=4, va="top", clip_on=True, bbox={"fc": colour, "lw": 0, "pad": 0.3}
        )


def _draw_image(axes: Any, manifest: Manifest, name: str, row: dict[str, Column], known: dict[bytes, int]) -> None:
    pixels, extent = _decoded(manifest.feature(name), row[name], name in manifest.labels)
    is_plain = pixels.dtype == np.uint8 and pixels.shape[-1] == 3
    axes.imshow(pixels if is_plain else pixels[..., 0], cmap="gray", extent=extent)
    axes.autoscale(False)
    for label in (manifest.feature(label) for label in manifest.labels if label != name):
        if label.media:
            mask = _decoded(label, row[label.name], True)[0].sum(axis=-1)
            axes.imshow(np.ma.masked_equal(mask, 0) % 10, cmap="tab10", vmin=0, vmax=9, alpha=0.5, extent=extent)
        elif label.boxes_of == name:
            classes = row["classes"].values if "classes" in row and row["classes"].is_text else None
            _draw_boxes(axes, row[label.name].values, classes.to_pylist() if classes else [], known)


def draw_thumbnails(strip: Any, manifest: Manifest, feature: Feature, sample: dict[str, Column]) -> None:
    """`sample` has the labels too."""
    strip.suptitle(shortened(feature.name, 60), x=0.005, ha="left")
    titles = [own for own in map(manifest.feature, manifest.labels) if not own.shape and not own.media]
    names, known = (feature.name, *manifest.labels), dict[bytes, int]()
    for number, axes in enumerate(strip.subplots(1, _THUMBNAILS)):
        axes.set_axis_off()
        axes.set_anchor("N")
        if number >= len(sample[feature.name]):
            continue
        row = {name: sample[name].slice(number, number + 1) for name in names}
        axes.set_title(shortened(", ".join(cell_text(own, row[own.name]).strip('"') for own in titles), 22), fontsize=7)
        if feature.media:
            _draw_image(axes, manifest, feature.name, row, known)
        elif (picture := _picture(row[feature.name])) is not None:
            axes.imshow(picture, cmap="gray", vmin=0, vmax=1)
