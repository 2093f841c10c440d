"""Names that say which split their rows belong to, such as x_train, ytest and validation-00000-of-00002."""

import re

_SPLITS = "training|train|validation|valid|val|testing|test|dev"
_WORD = re.compile(rf"(?<![a-z])(?P<letter>[xy])?(?P<split>{_SPLITS})(?P<after>[xy])?(?![a-z])", re.IGNORECASE)


def split_in(name: str) -> tuple[str, str] | None:
    """The split in lower case and the rest of the name, if the name has just one such word."""
    found = list(_WORD.finditer(name))
    if len(found) != 1:
        return None
    word = found[0]
    pieces = (name[: word.start()], word["letter"], word["after"], name[word.end() :])
    return word["split"].lower(), "_".join(filter(None, (piece and piece.strip("_-. ") for piece in pieces)))
