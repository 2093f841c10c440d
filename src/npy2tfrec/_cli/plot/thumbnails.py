"""Strips of thumbnails. A strip shows the first rows of one feature side by side, with their labels."""

from dataclasses import dataclass
from typing import Any

from ..._format.profile.data_profile import DataProfile
from ..._format.schema import Feature
from ..._format.statistics import SplitStatistics
from ..._store.row_store import Columns
from ..terminal import shortened
from ..text.names import role_suffix
from ..text.values import cell_text
from .pictures import ClassColours, draw_boxes, draw_picture, extent_of, plane_of, telling_depth
from .previews import FeaturePreview, PreviewKind, preview_of
from .waveforms import draw_waveform

_MOST_STRIPS = 4
_PICTURES_IN_A_STRIP = 8
_WAVEFORMS_IN_A_STRIP = 4


@dataclass
class Strip:
    """A feature's first rows, and a mask that is drawn over them. For masks alone, both are the same preview."""

    preview: FeaturePreview
    mask: FeaturePreview | None = None


def choose_strips(
    profile: DataProfile, split: SplitStatistics, features: list[Feature], sample: Columns
) -> list[Strip]:
    """Return the strips of the first few features that can be drawn. A mask lies over the first input that it fits."""
    previews = []
    for feature in features:
        rows = sample[feature.name]
        first_rows = rows.slice(0, min(len(rows), _PICTURES_IN_A_STRIP))
        if preview := preview_of(profile, feature, split.of(feature), first_rows):
            previews.append(preview)
    strips = [Strip(preview) for preview in previews if preview.kind is not PreviewKind.MASK]
    for mask in previews:
        if mask.kind is not PreviewKind.MASK:
            continue
        free = [strip for strip in strips if not strip.mask and strip.preview.feature.name in profile.inputs]
        fitting = [strip for strip in free if _lies_on(mask, strip.preview)]
        if fitting:
            fitting[0].mask = mask
        else:
            strips.append(Strip(mask, mask))
    return strips[:_MOST_STRIPS]


def _lies_on(mask: FeaturePreview, picture: FeaturePreview) -> bool:
    """Return whether each mask has its picture's size. One that is known to be a mask covers an image at any size."""
    if picture.kind is not PreviewKind.PICTURE:
        return False
    pairs = [(over, under) for over, under in zip(mask.rows, picture.rows, strict=True) if over and under]
    if picture.feature.media and (mask.feature.media or mask.feature.mask):
        return all(len(over.sizes) == len(under.sizes) for over, under in pairs)
    return all(over.sizes == under.sizes for over, under in pairs)


def draw_strip(subfigure: Any, profile: DataProfile, strip: Strip, sample: Columns) -> None:
    """Draw a strip in a subfigure. `sample` must have the labels too."""
    subfigure.suptitle(_title(profile, strip), x=0.005, ha="left")
    is_signal = strip.preview.kind is PreviewKind.SIGNAL
    places = subfigure.subplots(1, _WAVEFORMS_IN_A_STRIP if is_signal else _PICTURES_IN_A_STRIP)
    for axes in places:
        axes.set_axis_off()
        axes.set_anchor("N")
    axes_by_row = {
        number: axes for number, (axes, row) in enumerate(zip(places, strip.preview.rows, strict=False)) if row
    }
    for number, axes in axes_by_row.items():
        axes.set_title(_caption(profile, sample, number), fontsize=7)
    if is_signal:
        for axes, row in zip(places, strip.preview.rows, strict=False):
            if row:
                draw_waveform(axes, row)
        return
    _draw_pictures(subfigure, axes_by_row, strip)
    _draw_boxes_over(axes_by_row, profile, strip.preview.feature, sample)


def _title(profile: DataProfile, strip: Strip) -> str:
    def named(preview: FeaturePreview) -> str:
        name = preview.feature.name
        return shortened(name, 26) + role_suffix(name, profile.labels, profile.ids)

    if strip.mask and strip.mask is not strip.preview:
        return f"{named(strip.mask)} over {named(strip.preview)}"
    return named(strip.preview)


def _caption(profile: DataProfile, sample: Columns, number: int) -> str:
    """Return the values of a row's labels, apart from those that are arrays or media."""
    scalar_labels = [label for label in map(profile.feature, profile.labels) if not label.shape and not label.media]
    texts = [cell_text(label, sample[label.name].slice(number, number + 1)).strip('"') for label in scalar_labels]
    return shortened(", ".join(texts), 22)


def _draw_pictures(subfigure: Any, axes_by_row: dict[int, Any], strip: Strip) -> None:
    """Draw the pictures of some rows, and then their masks, in which a class has one colour throughout the strip."""
    has_pictures = strip.preview.kind is PreviewKind.PICTURE
    masks = []
    for number, axes in axes_by_row.items():
        row = strip.preview.rows[number]
        assert row
        mask = strip.mask.rows[number] if strip.mask else None
        depth = telling_depth(mask)
        if has_pictures:
            draw_picture(axes, row, depth)
        if mask:
            masks.append((axes, plane_of(mask, depth), extent_of(row)))
    colours = ClassColours([plane for _, plane, _ in masks])
    for axes, plane, extent in masks:
        colours.draw(axes, plane, extent, over_picture=has_pictures)
    colours.draw_legend(subfigure)


def _draw_boxes_over(axes_by_row: dict[int, Any], profile: DataProfile, picture: Feature, sample: Columns) -> None:
    """Draw the boxes that lie on a feature's pictures."""
    # `convert` gives this name to the classes of COCO and Pascal VOC annotations.
    has_classes = "classes" in profile.labels and sample["classes"].is_text
    colours: dict[bytes, int] = {}
    for boxes in map(profile.feature, sample):
        if boxes.boxes_of != picture.name:
            continue
        for number, axes in axes_by_row.items():
            corners = sample[boxes.name].slice(number, number + 1).values
            classes = sample["classes"].slice(number, number + 1).values.to_pylist() if has_classes else []
            draw_boxes(axes, corners, classes, colours)
