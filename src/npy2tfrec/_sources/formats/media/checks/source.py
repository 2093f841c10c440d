"""The source that checks the images of another, and the step that does so for each piece."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from ....._columns.batch import Batch, NoteCounts
from ....._columns.evidence import InferredType
from ....._options.allow import Check
from ....._options.convert import Options
from ....combine.composite import CompositeSource
from ....partition import pieces_of
from ....scan import ReadAs, Scan, WantedColumns
from ....source import Piece, Report, Request, SizedSource
from ..roles import PictureRoles, with_roles
from .arrays import change_array_mask, check_label_may_stay
from .batch import MediaBatch, with_rows_rejected
from .boxes import check_and_move_boxes
from .files import check_and_shrink, check_other_media
from .masks import check_masks
from .notes import oddity_notes
from .rules import MediaRules


class CheckedMedia(CompositeSource):
    """A source whose files decode, and whose images are no larger than was asked for and fit their masks and boxes.

    Each piece has its own `_CheckingStep`, which is kept from one pass over the source to the next. So the bad rows
    need to be found only once.
    """

    def __init__(self, source: SizedSource, roles: PictureRoles, options: Options) -> None:
        super().__init__([source])
        self._roles = roles
        self._options = options
        self.types = with_roles(source.types, roles)
        for name in self._rules_for(source.types).changed_arrays:  # Only their new values tell their type.
            self.types[name] = InferredType()
        self.masks = roles.masks
        self.is_array = source.is_array
        # The steps belong to the latest scan that read images, since another scan may cut other pieces.
        self._scan: Scan | None = None
        self._steps: list[_CheckingStep] = []

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        rules = self._rules_for(scan.columns)
        pieces = pieces_of(self.members[0], scan)
        if not rules.files and not rules.changed_arrays:
            yield from pieces
            return
        if scan != self._scan:
            self._scan = scan
            self._steps = []
        steps = self._steps
        for number, piece in enumerate(pieces):
            if number == len(steps):
                steps.append(_CheckingStep(rules))
            yield replace(piece.then(steps[number]), steps_change_rows=rules.skips_bad_rows)

    def _rules_for(self, columns: Container[str]) -> MediaRules:
        options = self._options
        roles = self._roles
        features = {name: inferred.feature for name, inferred in self.types.items() if name in columns}
        images = [name for name in dict.fromkeys([*roles.inputs, *roles.images]) if name in features]
        media = {name: feature.media for name, feature in features.items() if feature and feature.media}
        masks = [name for name in roles.masks if name in features]
        labels = [
            name for name in roles.labels if name in features and name not in (*masks, *roles.boxes, *roles.inputs)
        ]
        return MediaRules(
            images=images,
            other_media={name: media_name for name, media_name in media.items() if name not in images},
            leader=roles.leader if roles.leader in images else None,
            masks=[name for name in masks if name in images],
            array_masks=[name for name in masks if name not in media],
            alpha_masks=roles.alpha_masks,
            mask_values=options.mask_values,
            photo_labels=[name for name in labels if name in images],
            plain_labels=[name for name in labels if name not in media],
            image_of_boxes={
                name: image for name, image in roles.boxes.items() if name in features and image in images and image
            },
            shorter_side=options.resize,
            skips_bad_rows=options.on_error == "skip",
            allow=options.allow,
        )

    def report(self, columns: WantedColumns, note_counts: NoteCounts) -> Report:
        report = super().report(columns, note_counts)
        return replace(report, notes=report.notes + oddity_notes(note_counts))


@dataclass
class _CheckingStep:
    """The step that checks the images of one piece."""

    rules: MediaRules
    #: The rows with an image that cannot be used, once a pass has had to look for them. Later passes trust this.
    bad_rows: list[int] | None = None

    def __call__(self, request: Request) -> Batch:
        if request.types_only:
            return self._with_bad_rows_rejected(self._read_types(request), request.piece)
        if not self._wants_checked_columns(request.columns):
            return self._with_bad_rows_rejected(request.read(), request.piece)

        batch = self._read_and_check_files(request.piece, request.columns, self.rules)
        check_masks(batch)
        for name in self.rules.image_of_boxes:
            if name in request.columns:
                check_and_move_boxes(batch, name)
        for name in self.rules.changed_arrays:
            if name in request.columns:
                change_array_mask(batch, name)
        if self._shrinks_leader(batch) and Check.UNMOVED_LABEL not in self.rules.allow:
            for name in batch.columns.keys() & self.rules.plain_labels:
                check_label_may_stay(batch.original, name, "resize")
        return batch.to_batch()

    def _shrinks_leader(self, batch: MediaBatch) -> bool:
        headers = batch.headers[self.rules.leader] if self.rules.leader and self.rules.shorter_side else []
        return any(header and self.rules.target_size(header) != header.size for header in headers)

    def _wants_checked_columns(self, columns: WantedColumns) -> bool:
        """Whether any images, boxes or masks are wanted as they will be stored. An array must have its stored type."""
        if any(name in columns for name in self.rules.changed_arrays):
            return True
        checked = [*self.rules.files, *self.rules.image_of_boxes]
        return any(name in columns and not columns[name].as_is for name in checked)

    def _read_types(self, request: Request) -> Batch:
        """Infer the types of the other columns. The files are not read, unless their sizes decide those of masks."""
        rules = self.rules
        changed = {name: hints for name, hints in request.columns.items() if name in rules.changed_arrays}
        others = {name: hints for name, hints in request.columns.items() if name not in (*rules.files, *changed)}
        batch = request.piece.read(others, types_only=True)
        types = batch.types | dict.fromkeys(rules.files, InferredType())
        if changed:
            with_values = self(Request(request.piece, changed, types_only=False)).without_masked_rows()
            types |= {name: with_values.infer(name) for name in changed}
        return replace(batch, types=types)

    def _read_and_check_files(self, piece: Piece, columns: WantedColumns, rules: MediaRules) -> MediaBatch:
        """Read some columns and all the images, and check each image by itself."""
        with_images = dict.fromkeys(rules.files, ReadAs()) | dict(columns)
        batch = MediaBatch(piece.read(with_images), rules)
        known_bad_rows = None if self.bad_rows is None else set(self.bad_rows)
        for name in rules.images:
            check_and_shrink(batch, name, known_bad_rows)
        for name in rules.other_media:
            check_other_media(batch, name, known_bad_rows)
        return batch

    def _with_bad_rows_rejected(self, batch: Batch, piece: Piece) -> Batch:
        """Mark as rejected the rows that have a bad image, in a batch whose images were not checked.

        Which rows are skipped must not depend on which columns are read.
        """
        if not self.rules.skips_bad_rows:
            return batch
        if self.bad_rows is None:
            without_shrinking = replace(self.rules, shorter_side=None)
            self.bad_rows = self._read_and_check_files(piece, {}, without_shrinking).rejected_rows
        return with_rows_rejected(batch, self.bad_rows)
