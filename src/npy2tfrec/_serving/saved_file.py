"""The JSON file of a `Preprocessor`. docs/reference/format.md describes it. Every later release has to open it."""

import hashlib
import json
import math
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

import numpy as np

from .._errors import DatasetError, Npy2TfrecError, UsageError
from .._format.conventions import ReadingRules
from .._format.profile.data_profile import DataProfile
from .._format.validation.feature_checks import parse_feature
from .._format.validation.json_values import InvalidManifest, expect, have_types, optional, required
from .._format.validation.run_checks import check_reading_rules
from .._format.validation.split_checks import check_statistics
from .._options.load import DECLARED
from .._storage import Location
from .fitted import Fitted

_FORMAT = "npy2tfrec.Preprocessor"
#: The newest version that we read.
_VERSION = 1
_WHERE = "the file"
_MAX_FILE_BYTES = 1 << 30
# JSON has no NaN, infinity, bytes or duration. A value that is one becomes an object with one of these keys.
_FLOAT_KEY = "$float"
_BYTES_KEY = "$hex"
_DURATION_KEY = "$seconds"


def write_fitted(fitted: Fitted, file: Location) -> None:
    profile = fitted.profile
    document = {
        "format": _FORMAT,
        "format_version": _VERSION,
        "options": _encoded(fitted.keywords),
        "features": [feature.to_json() for feature in profile.features],
        "labels": profile.labels,
        "ids": profile.ids,
        "with_nan": sorted(profile.inherited_nan),
        "training": profile.training,
        "media": fitted.media,
        "reading": profile.reading.to_json(),
        "from_csv": profile.is_from_csv,
    }
    known: dict[str, Any] = {"series": profile.series, "time": profile.time, "fold": fitted.fold}
    known |= {"input_types": fitted.input_types, "added": fitted.added or None}
    document |= {key: value for key, value in known.items() if value is not None}
    document["checksum"] = _checksum(document)
    file.parent.make_folder()
    file.write_bytes((json.dumps(document, indent=1, allow_nan=False) + "\n").encode())


def read_fitted(file: Location) -> Fitted:
    """Return what a file holds. It may come from anyone, so all that later code relies on is checked."""
    entry = file.entry()
    if entry is None or entry.is_folder or entry.size_bytes > _MAX_FILE_BYTES:
        raise DatasetError(f"There is no saved preprocessor at {file}.", "Give the file that Preprocessor.save wrote.")
    data = file.read_bytes()
    try:
        document = json.loads(data)
        expect(required(document, "format", str, _WHERE) == _FORMAT, "it is another kind of file")
        version = required(document, "format_version", int, _WHERE)
        if version <= _VERSION:
            return _parse(document)
    except (InvalidManifest, Npy2TfrecError, ValueError, TypeError, OverflowError, RecursionError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise DatasetError(
            f"{file} is damaged, or is not a saved preprocessor: {cause}.", "Restore it from a copy, or save it again."
        ) from None
    raise DatasetError(
        f"{file} has the newer format version {version}; this npy2tfrec reads up to {_VERSION}.", "Upgrade npy2tfrec."
    )


def _parse(document: dict[str, Any]) -> Fitted:
    checksum = document.pop("checksum", None)
    expect(checksum == _checksum(document), "it has changed since it was saved")
    features = tuple(map(parse_feature, required(document, "features", list, _WHERE)))
    by_name = {feature.name: feature for feature in features}

    def feature_names(key: str) -> tuple[str, ...]:
        names = required(document, key, list, _WHERE)
        expect(have_types(names, str) and by_name.keys() >= set(names), f'"{key}" names no feature')
        return tuple(names)

    training = required(document, "training", dict, _WHERE)
    check_statistics(training, by_name, "training")
    media = required(document, "media", dict, _WHERE)
    check_statistics(media, by_name, "media")
    reading = required(document, "reading", dict, _WHERE)
    check_reading_rules(reading, "reading")
    profile = DataProfile(
        name="the preprocessor",
        features=features,
        labels=feature_names("labels"),
        ids=feature_names("ids"),
        splits={},
        training=training,
        series=optional(document, "series", str, _WHERE),
        time=optional(document, "time", str, _WHERE),
        is_like_another=True,
        inherited_nan=frozenset(feature_names("with_nan")),
        is_from_csv=required(document, "from_csv", bool, _WHERE),
        reading=ReadingRules.from_json(reading),
    )
    keywords = _decoded(required(document, "options", dict, _WHERE))
    shaping = {name for name, declaration in DECLARED.items() if declaration.preprocesses}
    expect(keywords.keys() <= {*shaping, "allow", "max_gap"}, "it has an unknown option")
    listed_types = optional(document, "input_types", dict, _WHERE) or {}
    input_types = {key: (str(dtype), tuple(shape)) for key, (dtype, shape) in listed_types.items()}
    added = feature_names("added") if "added" in document else ()
    fitted = Fitted(profile, keywords, media, optional(document, "fold", int, _WHERE), input_types or None, added)
    expect(fitted.roles and fitted.trained_types, "it has no inputs")  # Making them checks the options.
    return fitted


def _checksum(document: dict[str, Any]) -> str:
    """Return a hash of the values, which does not depend on how the file is laid out."""
    text = json.dumps(document, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _encoded(value: Any) -> Any:
    """Return the value of an option as strict JSON."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _encoded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_encoded, value))
    if isinstance(value, bytes):
        return {_BYTES_KEY: value.hex()}
    if isinstance(value, timedelta):
        return {_DURATION_KEY: value.total_seconds()}
    if isinstance(value, float) and not math.isfinite(value):
        return {_FLOAT_KEY: str(value)}
    if not isinstance(value, str | int | float):
        raise UsageError(f"The option value {value!r} cannot be saved.", "Use real numbers and text.")
    return value


def _decoded(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_decoded, value))
    if not isinstance(value, dict):
        return value
    if value.keys() == {_BYTES_KEY}:
        return bytes.fromhex(value[_BYTES_KEY])
    if value.keys() == {_DURATION_KEY}:
        return timedelta(seconds=value[_DURATION_KEY])
    if value.keys() == {_FLOAT_KEY}:
        return float(value[_FLOAT_KEY])
    return {key: _decoded(item) for key, item in value.items()}
