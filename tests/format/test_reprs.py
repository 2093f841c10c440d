"""What the public objects look like at a prompt and in a notebook."""

from dataclasses import fields, replace
from types import SimpleNamespace

import numpy as np
import pytest
from support import convert, write

import npy2tfrec
from npy2tfrec import Damage, Feature, Verification
from npy2tfrec._convert.inference.inference import Inference


@pytest.fixture
def small():
    write({"t.csv": "key,age,kind\n1,20,a\n2,,b\n3,40,a\n4,50,b\n"})
    return npy2tfrec.convert("t.csv", "data", label="kind", id="key", split={"train": 0.75, "val": 0.25})


@pytest.fixture
def huge(small):
    names, train = tuple(f"{n}{'long' * 100}" for n in range(5000)), small.splits["train"]
    features = (Feature("x", "float32", (5000,), members=names), *(Feature(name, "int8") for name in names))
    splits = {"train": replace(train, shards=train.shards * 10_000)} | {f"s{n}": train for n in range(100)}
    return replace(small, features=features + small.features, splits=splits)


def test_reprs(small):
    train = small.splits["train"]
    assert repr(small).splitlines() == [
        '<Manifest of "data"',
        f'  split "train": 3 rows in 1 shard, {train.bytes} bytes',
        f'  split "val": 1 row in 1 shard, {small.splits["val"].bytes} bytes',
        '  inputs: "age"',
        '  labels: "kind"',
        '  ids: "key">',
    ]
    assert repr(train) == f"<Split: 3 rows in 1 shard, {train.bytes} bytes>"
    assert repr(train.shards[0]) == f'<Shard "{train.shards[0].path}": 3 rows, {train.bytes} bytes>'
    assert repr(small.feature("age")) == '<Feature "age": int64, with missing values>'
    assert repr(Feature("x", "uint8", (None, 3))) == '<Feature "x": uint8, shape (None, 3)>'
    shuffled = npy2tfrec.batches(small, batch_size=2, shuffle=True, missing="mean")
    assert repr(shuffled) == '<Batches: 2 of size 2, shuffled, from "train" of data>'
    assert repr(npy2tfrec.rows(np.ones(3))) == '<Rows: 3 from "train" of the data of "x", with "x">'
    assert repr(npy2tfrec.verify(small)).endswith(" bytes: ok>")
    (small._folder / train.shards[0].path).remove()
    found = npy2tfrec.verify(small)
    assert repr(found).endswith(f'1 damaged: "{train.shards[0].path}">')
    assert repr(found.damage[0]) == f'<Damage to "{train.shards[0].path}", rows 0 to 2 of "train": "is missing">'


def test_reprs_are_bounded(huge):
    damage = Damage("train", "p" * 5000, range(9), "why " * 5000)
    for one in (huge, huge.splits["train"], *huge.features[:2], damage, Verification(10_000, 9, 9, (damage,) * 10_000)):
        assert len(repr(one)) < 800 and repr(one).count("\n") < 10


def test_html(small, huge):
    html = small._repr_html_()
    assert "<td>train</td><td>3</td><td>1</td>" in html
    assert "<td>age</td><td>input</td><td>int64</td><td>()</td><td>yes</td>" in html
    html = huge._repr_html_()
    assert len(html) < 12_000 and "<td>kind</td><td>label</td>" in html and "and 4,974 more" in html


def test_html_escapes_what_users_wrote():
    manifest = npy2tfrec.convert({"<b>&": np.arange(2)}, "<i>")
    html = replace(
        manifest, features=(*manifest.features, Feature("t", "int64", time="date", zone="<u>"))
    )._repr_html_()
    assert "&lt;b&gt;&amp;" in html and not any(tag in html for tag in ("<b>", "<i>", "<u>"))


def test_the_id_of_a_run_depends_on_the_dataset_that_it_is_like():
    data = {"x": np.arange(4.0)}
    first, same, scaled = convert(data), convert(data), convert({"x": 2 * data["x"]})
    ids = [convert(data, like=model).runs[0]["id"] for model in (first, same, scaled)]
    assert ids[0] == ids[1] != ids[2]


def test_the_stamp_of_an_attempt_depends_on_what_a_repr_leaves_out():
    def stamp(feature):
        schema = SimpleNamespace(columns={}, features=(feature,))
        return Inference.stamp.fget(
            SimpleNamespace(schema=schema, columns={}, scan=SimpleNamespace(measure_rows=False))
        )

    pack = Feature("x", "int8", (9,), members=tuple("abcdefghi"))
    others = [replace(pack, members=tuple("abcdefghz")), *(replace(pack, **{f.name: "other"}) for f in fields(pack))]
    assert len({stamp(pack), *map(stamp, others)}) == 1 + len(others)


def test_control_and_direction_characters_in_names_are_escaped():
    name = "a\x1b[2J\u202eb\x9b"
    manifest = convert({name: np.array([name, "b"]), "x": np.ones(2)}, label=name)
    for shown in (repr(manifest), repr(manifest.feature(name)), manifest._repr_html_()):
        assert "u202e" in shown and not {"\x1b", "\u202e", "\x9b"} & set(shown)
