"""`load` hands text to TensorFlow unchanged, and leaves the process as it found it."""

import subprocess
import sys
import warnings

import pyarrow as pa
import pytest
from support import convert, plain

from npy2tfrec import UsageError, batches, load, parser


@pytest.mark.parametrize("repeats", [1, 300])
@pytest.mark.parametrize("options", [{}, {"window": 2}, {"pad": True}, {"missing": {"one": "?\0", "pair": "-"}}])
def test_short_and_long_text_reach_tensorflow_unchanged(tf, repeats, options):
    texts = [text * repeats for text in ("", "a\0", "\0", "é字", "", " b ", "")]
    table = {
        "one": [*texts[:3], None, *texts[4:]],
        "empty": [""] * 7,
        "pair": [None, *([text, "x"] for text in texts[1:])],
    }
    if "window" not in options:
        table["ragged"] = [texts[:count] for count in range(7)]
    manifest = convert(pa.table(table))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        loaded, expected = (list(loader(manifest, batch_size=3, **options)) for loader in (load, batches))
    for found, wanted in zip(loaded, expected, strict=True):
        assert all(plain(found[name].numpy(), True) == plain(wanted[name], True) for name in table)
    if "window" not in options:
        fill = options.get("missing", {}).get("one", "")
        assert [text.decode() for batch in loaded for text in batch["one"].numpy()] == [*texts[:3], fill, *texts[4:]]
        assert plain(loaded[0]["pair"].numpy()[0], True) == ["-" if fill else ""] * 2


@pytest.mark.slow
def test_load_leaves_the_allocator_alone_and_lets_the_process_end():
    program = """
import numpy as np, npy2tfrec
npy2tfrec.convert(np.ones((5000, 30)), "data")
dataset = npy2tfrec.load("data", memory_mb=0.1)
assert b"GeneratorDataset" not in dataset._as_serialized_graph().numpy()
iterator = iter(dataset)
next(iterator)
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=100).returncode == 0


def test_parser_does_not_put_a_mask_in_the_place_of_a_feature(tf):
    manifest = convert(pa.table({"x": [1, None], "x_missing": [7, 8]}))
    with pytest.raises(UsageError, match='"x_missing" is both a feature and the name of a mask'):
        parser(manifest, missing="mask")
    records = next(iter(tf.data.TFRecordDataset(manifest.shard_paths()).batch(2)))
    assert parser(manifest, missing="nan")(records)["x_missing"].numpy().tolist() == [7, 8]
