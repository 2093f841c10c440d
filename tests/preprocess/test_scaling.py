"""Each channel is scaled by its own mean and deviation, against NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from support import arrays, convert, folder_of, part_size, run, write

import npy2tfrec
from npy2tfrec import UsageError, batches

pytestmark = pytest.mark.filterwarnings("ignore")


def signals(shape, axis, rows=40):
    """Each position on an axis of a row has its own level and spread."""
    rng = np.random.default_rng(0)
    levels = np.arange(1, shape[axis] + 1).reshape([-1 if n == axis % len(shape) else 1 for n in range(len(shape))])
    return (rng.normal(size=(rows, *shape)) * levels + 10 * levels).astype("float32")


def standardised(x, axis, train=None):
    train = (x if train is None else train).astype("float64")
    others = tuple(n for n in range(x.ndim) if axis == "none" or n != 1 + axis % (x.ndim - 1))
    return (x - train.mean(others, keepdims=True)) / train.std(others, keepdims=True)


def scaled(dataset, split=None, **options):
    return arrays(dataset, split, normalize=True, **options)["x"]


@pytest.mark.parametrize("shape", [(7,), (16_385,), (40_000,), (8, 8, 3), (100, 12), (5, 40), (3, 16)])
def test_channels_are_last_where_the_shape_leaves_no_doubt(shape):
    x = signals(shape, -1)
    with part_size(1 << 18):
        manifest = convert({"x": x})
    assert np.allclose(scaled(manifest), standardised(x, -1), atol=1e-3) and manifest.format_version == 1
    matrix = next(iter(batches(manifest, encode=True, batch_size=40)))
    assert np.allclose(matrix, standardised(x, -1).reshape(40, -1), atol=1e-3)


@pytest.mark.parametrize("shape", [(28, 28), (8, 8, 8), (3, 1000), (3, 32, 32), (1, 17)])
@pytest.mark.parametrize("options", [{"normalize": True}, {"encode": True}, {"encode": "ids"}], ids=str)
def test_a_shape_that_leaves_doubt_loads_but_is_not_scaled(shape, options):
    x = signals(shape, 0)
    manifest = convert({"x": x})
    with pytest.raises(UsageError, match='(?s)does not tell which axis.*channel_axis={"x": "none"}'):
        batches(manifest, **options)
    assert np.array_equal(arrays(manifest)["x"], x)


@pytest.mark.parametrize(
    ("shape", "axis", "version"),
    [((28, 28), "none", 3), ((3, 1000), 0, 3), ((6, 6, 6), 1, 3), ((6, 6, 6), -1, 1), ((7,), "none", 3)],
)
def test_the_channel_axis_settles_it_from_the_source_or_from_the_dataset(shape, axis, version):
    x = signals(shape, 0 if axis == "none" else axis)
    with part_size(5000):
        from_source = convert({"x": x}, channel_axis={"x": axis})
    from_dataset = convert(convert({"x": x}), channel_axis={"x": axis})
    for manifest in (from_source, from_dataset, convert(from_source, compression="gzip")):
        assert np.allclose(scaled(manifest), standardised(x, axis), atol=1e-4)
    assert version == 3 or from_source.format_version == 1
    assert axis not in (0, 1) or from_source.format_version == 3


def test_dark_borders_of_grey_images_are_not_blown_up():
    x = np.zeros((200, 28, 28), "uint8")
    x[:, 8:20, 8:20] = 255
    x[0, 0, 0] = 255
    write({"x.npy": x})
    assert run("convert", "x.npy", "--channel-axis", "x=none", "-o", "data").returncode == 0
    assert scaled("data").max() == pytest.approx((255 - x.mean()) / x.std())


def test_the_axis_holds_for_held_out_rows_folds_appends_and_new_data():
    x, later = signals((3, 20), 0, 60), signals((3, 20), 0, 10) * 2
    manifest = convert({"x": x}, channel_axis={"x": 0}, split={"train": 0.5, "val": 0.5}, ordered=True)
    assert np.allclose(scaled(manifest, "val"), standardised(x[30:], 0, x[:30]), atol=1e-4)
    assert np.allclose(scaled(convert({"x": later}, like=manifest)), standardised(later, 0, x[:30]), atol=1e-4)
    npy2tfrec.convert({"x": later}, folder_of(manifest), append=True, split="test")
    assert np.allclose(scaled(folder_of(manifest), "test"), standardised(later, 0, x[:30]), atol=1e-4)
    folded = convert({"x": x}, channel_axis={"x": 0}, folds=3)
    train = arrays(folded, "train", fold=1)["x"]
    assert np.allclose(scaled(folded, "train", fold=1), standardised(train, 0), atol=1e-4)


def test_gaps_take_their_channels_mean_and_labels_come_back_in_their_units():
    x = signals((3, 20), 0)
    y = x.copy()
    x[0, 1, 5] = np.nan
    manifest = convert({"x": x, "y": y}, label="y", channel_axis={"x,y": 0})
    filled, target = next(iter(batches(manifest, missing="mean", normalize_label=True, batch_size=40)))
    assert filled[0, 1, 5] == pytest.approx(np.nanmean(x[:, 1]))
    assert np.allclose(target, standardised(y, 0), atol=1e-4) and np.allclose(manifest.unscale(target), y, atol=1e-3)


def test_channels_first_signals_of_different_lengths():
    recordings = [signals((2, 30 + n), 0, 1)[0] for n in range(6)]
    write({f"s/{n}.npy": recording for n, recording in enumerate(recordings)})
    with pytest.raises(UsageError, match="does not tell which axis"):
        batches(convert({"x": "s/{id}.npy"}), normalize=True)
    found = next(iter(batches(convert({"x": "s/{id}.npy"}, channel_axis={"x": 0}), normalize=True)))
    expected = standardised(np.concatenate(recordings, axis=1)[None], 0)[0]
    assert np.allclose(np.concatenate([np.stack(row) for row in found], axis=1), expected, atol=1e-4)


@pytest.mark.parametrize("spec", ["x=2", "x=-3", "x=first", "y=0", "z=0", "0"])
def test_an_impossible_channel_axis_is_refused(spec):
    write({"x.npy": signals((3, 20), 0), "y.npy": np.arange(40)})
    done = run("convert", "x=x.npy", "y=y.npy", "--channel-axis", spec, "-o", "data")
    assert done.returncode == 2 and "--channel-axis" in done.stderr and not Path("data/manifest.json").exists()


def test_a_wide_vector_that_an_earlier_release_gave_one_mean_is_refused_until_it_is_converted_again():
    x = signals((16_385,), -1)
    manifest = convert({"x": x})
    document = manifest.to_json()
    pooled = {"count": x.size, "min": float(x.min()), "max": float(x.max())}
    scaling = {"mean": float(x.mean()), "std": float(x.std())}
    document["training"]["x"] = scaling
    document["splits"]["train"]["statistics"]["x"] |= pooled | scaling
    Path(manifest.path).write_text(json.dumps(document))
    with pytest.raises(UsageError, match="(?s)only one for all 16,385.*Convert it again"):
        batches(manifest.path, normalize=True)
    assert np.allclose(scaled(convert(folder_of(manifest))), standardised(x, -1), atol=1e-3)


def test_unscale_needs_to_know_the_fold():
    y = np.arange(30.0) ** 2 + 0.5
    manifest = convert({"x": np.ones(30), "y": y}, label="y", folds=3)
    with pytest.raises(UsageError, match='(?s)has folds.*fold="all"'):
        manifest.unscale([0.0])
    assert manifest.unscale([0.0], fold="all") == pytest.approx(y.mean())
    assert manifest.unscale([0.0], fold=0) == pytest.approx(arrays(manifest, "train", fold=0)["y"].mean())
