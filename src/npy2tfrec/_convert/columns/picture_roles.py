"""Marking the features that `--boxes` and `--mask` name, so that they follow their picture when it is loaded."""

from dataclasses import replace

from ..._errors import UsageError
from ..._format.schema import Feature
from ..._options.convert import Options
from ..._options.selector import ColumnSelector
from ..._wording import option, quoted
from .selection import Selection

_BOX_NUMBERS = 4


def with_picture_roles(features: list[Feature], selection: Selection, options: Options) -> list[Feature]:
    """Return the features with their masks and boxes marked. A list of boxes is ragged, since a crop may drop some."""
    by_name = {feature.name: feature for feature in features}
    for name in [*ColumnSelector(options.mask).require(by_name, "mask"), *selection.masks]:
        by_name[name] = _as_mask(by_name[name])
    named_boxes = ColumnSelector(options.boxes).require(by_name, "boxes")
    for name in by_name:
        boxes = by_name[name]
        if name in named_boxes or (boxes.boxes_of and boxes.shape != (_BOX_NUMBERS,)):
            picture = boxes.boxes_of or _picture_among(list(by_name.values()), selection, named_boxes)
            by_name[name] = _as_boxes(boxes, picture)
            if len(boxes.shape) == 2 and boxes.shape[0]:
                by_name |= _lists_for_each_box(by_name, boxes.shape[0])
    return [by_name[feature.name] for feature in features]


def _as_mask(feature: Feature) -> Feature:
    is_image = feature.media_type and feature.media_type.is_picture
    if not is_image and (feature.is_text or len(feature.shape) < 2):
        raise UsageError(
            f"{option('mask')}: {quoted(feature.name)} is neither an image nor an array with two or more axes.",
            f"If it holds paths or files, name it with {option('image')} too.",
        )
    return replace(feature, mask=True)


def _as_boxes(feature: Feature, picture: str) -> Feature:
    is_list = len(feature.shape) == 2 and feature.shape[1] in (_BOX_NUMBERS, None)
    if not feature.is_float or not (is_list or feature.shape == (_BOX_NUMBERS,)):
        raise UsageError(
            f"{option('boxes')}: {quoted(feature.name)} is {feature.type_name} of the shape {feature.shape}, "
            "and a box is four numbers.",
            f"Join four columns with {option('pack', 'box=xmin,ymin,xmax,ymax')}, or read lists in a CSV file with "
            f"{option('array')}.",
        )
    return replace(feature, shape=(None, _BOX_NUMBERS) if is_list else feature.shape, boxes_of=picture)


def _picture_among(features: list[Feature], selection: Selection, boxes: list[str]) -> str:
    """Return the name of the first input that is an image, or else of the first that is an array like one."""
    others = {*selection.labels, *selection.ids, *boxes}
    inputs = [feature for feature in features if feature.name not in others and not feature.mask]
    images = [feature for feature in inputs if feature.media_type and feature.media_type.is_picture]
    pictures = images or [feature for feature in inputs if len(feature.shape) >= 2 and not feature.is_text]
    if not pictures:
        raise UsageError(
            f"{option('boxes')}: there is no image for them to lie on.", f"Name one with {option('image')}."
        )
    return pictures[0].name


def _lists_for_each_box(by_name: dict[str, Feature], count: int) -> dict[str, Feature]:
    """Return as ragged the vectors that are as long as the boxes are many, where every row has equally many."""
    return {
        name: replace(feature, shape=(None,))
        for name, feature in by_name.items()
        if feature.shape == (count,) and not (feature.members or feature.classes or feature.boxes_of)
    }
