"""The names, roles and types of features, and which features of a wide table are shown."""

from collections.abc import Sequence

from ..._format.schema import Feature
from ..terminal import say, shortened

_NAME_WIDTH = 26
_SHOWN_FEATURES = 40


def short_name(name: object) -> str:
    """Return the name of a feature or a class, cut to fit a table."""
    return shortened(name, _NAME_WIDTH)


def role_suffix(name: str, labels: Sequence[str], ids: Sequence[str]) -> str:
    """Return what follows a feature's name to mark it as a label, or as an id. An input has no mark.

    An id is a feature that is stored but is not fed to the model.
    """
    if name in labels:
        return " (label)"
    if name in ids:
        return " (id)"
    return ""


def type_text(feature: Feature) -> str:
    """Return a feature's type and shape, as in "float32 ?x3"."""
    text = feature.type_name
    if feature.shape:
        sizes = ["?" if size is None else str(size) for size in feature.shape]
        text += " " + "x".join(sizes)
    if feature.classes:
        return f"{text}, one-hot of {feature.classes:,}"
    if feature.categorical:
        return f"{text}, categorical"
    return text


def shown_features(features: Sequence[Feature], always: Sequence[str], limit: int = _SHOWN_FEATURES) -> list[Feature]:
    """Return all the features, or if there are more than `limit`, the first few and those named in `always`."""
    if len(features) <= limit:
        return list(features)
    named = always[:limit]
    return [feature for position, feature in enumerate(features) if position < limit // 2 or feature.name in named]


def say_features_left_out(features: Sequence[Feature], shown: Sequence[Feature]) -> None:
    """Print how many features were not shown, if any."""
    left_out = len(features) - len(shown)
    if left_out:
        say(f"... and {left_out:,} more features; --json has them all.")
