"""The types of value that each option takes and refuses."""

import numpy as np
import pytest
from support import convert, lists

import npy2tfrec
from npy2tfrec import UsageError, batches


@pytest.mark.parametrize(
    "options",
    [
        *({name: "false"} for name in ("overwrite", "append", "resume", "shuffle", "stats", "quoting")),
        {"float32": ["a"]},
        {"ordered": 2},
        {"overwrite": []},
        {"header": 0},
        {"header": 1},
        {"header": "infer"},
    ],
    ids=str,
)
def test_a_switch_of_convert_takes_only_a_bool(options):
    npy2tfrec.convert({"n": np.arange(3)}, "data")
    with pytest.raises(UsageError, match=f"{next(iter(options))}="):
        npy2tfrec.convert({"n": np.arange(5)}, "data", **options)
    assert lists("data") == {"n": [0, 1, 2]}


@pytest.mark.parametrize(
    "options",
    [
        *({name: "false"} for name in ("shuffle", "drop_remainder", "as_dict", "one_hot")),
        {"encode": "ordinal"},
        {"normalize": ["Age"]},
        {"pad": {"y": -100}},
        {"pad": 128},
        {"shuffle": np.ones(2, bool)},
        {"memory_mb": True},
    ],
    ids=str,
)
def test_a_switch_of_the_loaders_takes_only_a_bool(options):
    with pytest.raises(UsageError, match=f"{next(iter(options))}="):
        batches(convert({"n": np.arange(3)}), **options)


def test_the_other_functions_check_their_options_too():
    manifest = convert({"n": np.arange(3)})
    with pytest.raises(UsageError, match="one_hot="):
        npy2tfrec.parser(manifest, one_hot="false")
    with pytest.raises(UsageError, match="workers="):
        npy2tfrec.verify(manifest, workers="2")


@pytest.mark.parametrize("on", [True, np.True_, 1, np.int8(1)])
def test_a_switch_takes_numpy_bools_and_0_or_1(on):
    manifest = convert({"x": np.arange(3.0)}, float32=on, shuffle=0)
    assert (
        next(iter(batches(manifest, as_dict=on, shuffle=np.False_)))["x"].tobytes() == np.float32([0, 1, 2]).tobytes()
    )
