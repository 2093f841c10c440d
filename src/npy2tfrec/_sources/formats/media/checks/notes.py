"""What is unusual about some images without being an error, and the notes that tell the user of it."""

from collections import Counter
from enum import Enum

from ....._columns.batch import NoteCounts
from ....._notes import Note


class Oddity(Enum):
    """Something unusual that is counted while images are checked. The value is its kind in `Batch.note_counts`."""

    SEVERAL_FRAMES = "frames"
    SIXTEEN_BITS = "16 bits"
    STRETCHED = "stretched"
    ALPHA_MASK = "alpha masks"
    TURNED_MASK = "turned masks"
    UNTURNED_MASK = "unturned masks"
    MASK_SIZE = "mask size"
    ANNOTATED_SIZE = "annotated size"
    TURNED_BOXES = "turned boxes"
    BOX_WITHOUT_AREA = "no area"
    BOX_OUTSIDE = "outside"


_DESCRIPTIONS = {
    Oddity.SEVERAL_FRAMES: "Images with several frames, of which the first is loaded",
    Oddity.SIXTEEN_BITS: "Images of 16 bits, which load as uint16",
    Oddity.STRETCHED: "Scans of fewer than 16 bits, which load stretched to that whole range",
    Oddity.ALPHA_MASK: "Masks that are drawn in their alpha channel, which is stored as their values",
    Oddity.TURNED_MASK: "Masks drawn without their image's EXIF rotation, which were turned upright with it",
    Oddity.UNTURNED_MASK: "Masks that lack their image's EXIF rotation, and are taken to be drawn on the upright image",
    Oddity.MASK_SIZE: "Masks that have another size than their image",
    Oddity.ANNOTATED_SIZE: "Images that have another size than their annotation says",
    Oddity.TURNED_BOXES: "Images annotated without their EXIF rotation, whose boxes were turned upright with them",
    Oddity.BOX_WITHOUT_AREA: "Boxes that have no area, and were kept",
    Oddity.BOX_OUTSIDE: "Boxes that reach outside their image, and were kept",
}


def oddity_notes(note_counts: NoteCounts) -> list[Note]:
    """Return a note for each oddity that was met, with its count and the first place where it was."""
    counts: Counter[str] = Counter()
    first_places: dict[str, str] = {}
    for (where, kind), count in note_counts.items():
        counts[kind] += count
        first_places.setdefault(kind, where)

    notes = []
    for oddity, description in _DESCRIPTIONS.items():
        kind = oddity.value
        if counts[kind]:
            notes.append(Note(f"{description}: {counts[kind]:,}, as in {first_places[kind]}."))
    return notes
