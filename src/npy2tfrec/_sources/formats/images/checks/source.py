"""The source that checks the images of another, and the step that does so for each piece."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ....._columns.batch import Batch, NoteCounts
from ....._columns.evidence import InferredType
from ....._media.image.opening import pillow
from ....._options.convert import Options
from ....._options.selector import ColumnSelector
from ....combine.composite import CompositeSource
from ....partition import pieces_of
from ....scan import ReadAs, Scan, WantedColumns
from ....source import Piece, Report, Request, SizedSource
from .batch import ImageBatch, with_rows_rejected
from .boxes import check_and_move_boxes
from .files import check_and_shrink
from .masks import check_masks
from .notes import oddity_notes
from .rules import ImageRules


class CheckedImages(CompositeSource):
    """A source whose images are known to decode, are no larger than was asked for, and fit their masks and boxes.

    Each piece has its own `_CheckingStep`, which is kept from one pass over the source to the next. So the bad rows
    need to be found only once.
    """

    def __init__(self, source: SizedSource, options: Options) -> None:
        super().__init__([source])
        pillow()  # If it is not installed, say so before any work is done.
        self.types = source.types
        self.is_array = source.is_array
        self._options = options
        # The steps belong to the latest scan that read images, since another scan may cut other pieces.
        self._scan: Scan | None = None
        self._steps: list[_CheckingStep] = []

    def parts_for(self, scan: Scan) -> Iterator[Piece]:
        rules = self._rules_for(scan)
        pieces = pieces_of(self.members[0], scan)
        if not rules.images:
            yield from pieces
            return
        if scan != self._scan:
            self._scan = scan
            self._steps = []
        steps = self._steps
        for number, piece in enumerate(pieces):
            if number == len(steps):
                steps.append(_CheckingStep(rules))
            # If bad rows are skipped, only reading a piece tells how many rows it keeps.
            rows = None if rules.skips_bad_rows else piece.rows
            yield replace(piece.then(steps[number]), rows=rows)

    def _rules_for(self, scan: Scan) -> ImageRules:
        options = self._options
        features = {
            name: inferred.feature for name, inferred in self.types.items() if name in scan.columns and inferred.feature
        }
        images = [name for name, feature in features.items() if feature.media]
        earlier_labels = options.earlier.labels if options.earlier else None
        labels = ColumnSelector(earlier_labels or options.label or self.labels)
        return ImageRules(
            images=images,
            masks=[name for name in images if labels.may_pick(name)],
            image_of_boxes={
                name: feature.boxes_of
                for name, feature in features.items()
                if feature.boxes_of and feature.boxes_of in images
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

    rules: ImageRules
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
        return batch.to_batch()

    def _wants_checked_columns(self, columns: WantedColumns) -> bool:
        """Whether any images or boxes are wanted as they will be stored."""
        checked = [*self.rules.images, *self.rules.image_of_boxes]
        return any(name in columns and not columns[name].as_is for name in checked)

    def _read_types(self, request: Request) -> Batch:
        """Infer the types of the other columns. The images are not read, since their type is known."""
        others = {name: hints for name, hints in request.columns.items() if name not in self.rules.images}
        batch = request.piece.read(others, types_only=True)
        return replace(batch, types=batch.types | dict.fromkeys(self.rules.images, InferredType()))

    def _read_and_check_files(self, piece: Piece, columns: WantedColumns, rules: ImageRules) -> ImageBatch:
        """Read some columns and all the images, and check each image by itself."""
        with_images = dict.fromkeys(rules.images, ReadAs()) | dict(columns)
        batch = ImageBatch(piece.read(with_images), rules)
        known_bad_rows = None if self.bad_rows is None else set(self.bad_rows)
        for name in rules.images:
            check_and_shrink(batch, name, known_bad_rows)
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
