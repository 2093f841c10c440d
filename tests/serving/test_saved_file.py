"""The file that `Preprocessor.save` writes. The frozen one is never edited."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, convert

from npy2tfrec import DatasetError, Preprocessor

FROZEN = ROOT / "tests" / "frozen" / "preprocessor-1.json"


def test_a_file_of_version_1_gives_the_same_inputs():
    """It is of a CSV file with decimal commas and padding, and has encode=True and missing={"price": 4}."""
    preprocessor = Preprocessor.load(FROZEN)
    x = preprocessor(
        [{"day": "05/03/2024", "price": "6,0", "town": " Oslo"}, {"day": None, "price": None, "town": "Bø"}]
    )
    # The days were March 1 and 13 twice each, and the prices 0,5 and 3,5.
    np.testing.assert_allclose(x, [[-2 / 6, 4 / 1.5, 1, 0, 0], [0, 2 / 1.5, 0, 0, 1]], rtol=1e-6)
    assert preprocessor.decode_predictions([[0.9], [0.1]]).tolist() == ["dog", "cat"]


def test_it_has_nothing_of_the_columns_that_are_not_encoded():
    table = {"x": [1, 2], "note": np.array(["secret", "secret"]), "name": np.array(["private", "private"])}
    Preprocessor(convert(table, id="name"), normalize=True).save("new folder/p.json")
    text = Path("new folder/p.json").read_text()
    assert "secret" not in text
    assert "private" not in text


def test_its_layout_may_change():
    Path("p.json").write_bytes(json.dumps(json.loads(FROZEN.read_bytes())).encode() + b"\r\n")
    assert repr(Preprocessor.load("p.json")) == '<Preprocessor: inputs "day", "price", "town"; labels "kind">'


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "is damaged"),
        (lambda text: "", "is damaged"),
        (lambda text: "[]", "is damaged"),
        (lambda text: "[" * 100_000, "is damaged"),
        (lambda text: text.replace("1.5", "1.6"), "has changed since it was saved"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer.*\n  Upgrade"),
        (lambda text: (ROOT / "tests/frozen/1-none/manifest.json").read_text("utf-8"), "not a saved preprocessor"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(change, message):
    Path("p.json").write_text(change(FROZEN.read_text()))
    with pytest.raises(DatasetError, match=message):
        Preprocessor.load("p.json")


def test_a_missing_file_is_refused():
    with pytest.raises(DatasetError, match="no saved preprocessor at absent.json"):
        Preprocessor.load("absent.json")
