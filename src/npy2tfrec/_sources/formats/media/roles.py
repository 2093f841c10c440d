"""Which columns are masks, boxes and photos: by the options, by an earlier dataset, or by looking at some files."""

from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace

from ...._columns.evidence import Types
from ...._errors import UsageError
from ...._format.schema import Feature
from ...._media.image.masks import Mask
from ...._media.image.statistics import ImageStatistics
from ...._media.media_type import BadMedia
from ...._options.allow import Check
from ...._options.convert import Options
from ...._options.selector import ColumnSelector
from ...._wording import option
from ...partition import fetched, pieces_of
from ...scan import ReadAs, Scan
from ...source import SizedSource

_SAMPLED_FILES = 16
# A column holds photos if more than this share of its sampled files look like them.
_LEAST_SHARE_OF_PHOTOS = 0.25


@dataclass(frozen=True)
class PictureRoles:
    """The part that each column of a source plays beside its images."""

    #: All the columns of images, and those among them that are a model's inputs.
    images: tuple[str, ...]
    inputs: tuple[str, ...]
    #: The images and arrays that hold a class for each pixel, and the images that are known not to.
    masks: tuple[str, ...]
    photos: tuple[str, ...]
    #: The masks whose shapes are drawn in their alpha channel.
    alpha_masks: tuple[str, ...]
    #: Each column of boxes, with the image that it lies on. That is None if the source has no image.
    boxes: dict[str, str | None]
    labels: tuple[str, ...]

    @property
    def leader(self) -> str | None:
        """The image whose size the masks and the labels follow."""
        return next(iter(self.inputs), None)


def is_image_feature(feature: Feature | None) -> bool:
    return bool(feature and feature.media_type and feature.media_type.is_picture)


def find_roles(source: SizedSource, options: Options) -> PictureRoles:
    """Return the roles of a source's columns. The first files of any image that may be a mask are decoded for that."""
    declared = {name: inferred.feature for name, inferred in source.types.items() if inferred.feature}
    earlier = options.earlier.features if options.earlier else {}
    known = declared | {name: feature for name, feature in earlier.items() if name in source.types}
    earlier_labels = options.earlier.labels if options.earlier else ()
    label_selector = ColumnSelector(earlier_labels or options.label or source.labels)
    labels = [name for name in source.types if label_selector.may_pick(name)]
    images = [name for name, feature in declared.items() if is_image_feature(feature)]

    masks = [name for name, feature in known.items() if feature.mask]
    masks += ColumnSelector(options.mask).require(source.types, "mask")
    photos = [name for name in images if known[name].mask is False and name not in masks]
    if options.mask_values and not masks:  # The values must be meant for the labels.
        masks = [name for name in images if name in labels and name not in photos]
    alpha_masks = []
    for name in images:
        may_be_mask = name in labels or name in masks or len(images) > 1  # `load` can make a label of any image.
        if name in photos or not may_be_mask:
            continue
        sample = _sample_of(source, name)
        if name not in masks and (Check.PHOTO_LABEL in options.allow or _are_photos(sample)):
            photos.append(name)
        elif name in labels or name in masks:
            masks.append(name)
            if _are_drawn_in_alpha(sample):
                alpha_masks.append(name)
            elif sample and not options.mask_values:
                ImageStatistics.of_masks(sample).check_masks_agree(name)

    not_masks = [name for name in images if name not in masks]
    inputs = [name for name in not_masks if name not in labels] or not_masks[:1]
    boxes: dict[str, str | None]
    boxes = {name: feature.boxes_of for name, feature in known.items() if feature.boxes_of in source.types}
    for name in ColumnSelector(options.boxes).pick(source.types):
        boxes.setdefault(name, next(iter(inputs), None))
    if options.mask_values and not masks:
        raise UsageError(
            f"{option('mask_values')} is for masks, and {source.label} has none.", f"Name one with {option('mask')}."
        )
    return PictureRoles(
        images=tuple(images),
        inputs=tuple(inputs),
        masks=tuple(dict.fromkeys(masks)),
        photos=tuple(photos),
        alpha_masks=tuple(alpha_masks),
        boxes=boxes,
        labels=tuple(labels),
    )


def _sample_of(source: SizedSource, name: str) -> list[Mask]:
    """Return a few images from all over the first piece of a column. Bad files are left for the checks to report."""
    with closing(fetched(pieces_of(source, Scan(frozenset([name]), is_preliminary=True)))) as pieces:
        piece = next(pieces, None)
        column = piece.read({name: ReadAs()}).columns.get(name) if piece else None
    files = [] if column is None else column.drop_null()
    sample = []
    for row in range(0, len(files), max(1, len(files) // _SAMPLED_FILES)):
        with suppress(BadMedia):
            sample.append(Mask.read(files[row].as_py()))
    return sample


def _are_photos(images: Sequence[Mask]) -> bool:
    photos = [image for image in images if image.looks_like_photo()]
    return len(photos) > _LEAST_SHARE_OF_PHOTOS * len(images)


def _are_drawn_in_alpha(masks: Sequence[Mask]) -> bool:
    """Whether some masks each have one colour throughout, and at least one has a shape in its alpha channel."""
    have_one_colour = all(mask.alpha is not None and mask.value_count == 1 for mask in masks)
    return have_one_colour and any(mask.alpha_tells_more() for mask in masks)


def with_roles(types: Types, roles: PictureRoles) -> Types:
    """Return the types with each image marked as a mask or a photo, where that is known."""
    marked = dict(types)
    for name in roles.images:
        feature = types[name].feature
        if feature and (name in roles.masks or name in roles.photos):
            marked[name] = replace(types[name], feature=replace(feature, mask=name in roles.masks))
    return marked
