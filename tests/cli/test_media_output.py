"""What the commands draw and print for images, masks, signals and sounds."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from PIL import Image

import npy2tfrec
from npy2tfrec._cli.main import cli

ROWS = 8
SIZES = [(24 + 2 * row, 40 - 2 * row) for row in range(ROWS)]
PAIRS = "'x=x/{id}.png' 'y=y/{id}.png' --label y"
ARRAY_PAIRS = "'x=x/{id}.npy' 'y=y/{id}.npy' --label y"
IMAGES_AND_ARRAYS = "'x=x/{id}.png' 'y=y/{id}.npy' --label y"
BLACK_RED_GREEN = [(0, 0, 0), (255, 0, 0), (0, 255, 0)]
#: These are the first colours of Matplotlib's cycle.
BLUE, ORANGE, GREEN = (31, 119, 180), (255, 127, 14), (44, 160, 44)


def command(line):
    result = CliRunner().invoke(cli, shlex.split(line), catch_exceptions=False, env={"COLUMNS": "200"})
    assert result.exit_code == 0, result.output
    return result.stdout


def convert(arguments):
    return command(f"convert {arguments} -o data --overwrite --workers 1")


def save(folder, arrays, ending="png"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for row, array in enumerate(arrays):
        path = f"{folder}/{row}.{ending}"
        np.save(path, array) if ending == "npy" else Image.fromarray(array).save(path)


def photos(sizes):
    rng = np.random.default_rng(0)
    return [rng.integers(256, size=(*size, 3), dtype=np.uint8) for size in sizes]


def stripes(sizes, values):
    """Masks with an upright stripe of each value."""
    values = np.array(values, np.uint8)
    return [values[np.tile(np.arange(width) * len(values) // width, (height, 1))] for height, width in sizes]


def save_sounds():
    soundfile = pytest.importorskip("soundfile")
    pytest.importorskip("soxr")
    for row in range(ROWS):
        rate = 16000 if row < 2 else 8000
        tone = 0.5 * np.sin(np.arange(rate * (row + 1) // 4) * (0.1 + row % 2))
        folder = Path("sounds", "high" if row % 2 else "low")
        folder.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / f"{row}.wav", np.stack([tone] * (1 + row % 2), axis=1), rate)


def load_line(printed):
    return printed.partition("Load it with: ")[2].splitlines()[0]


def first_batch(printed):
    """Run the printed line, with `batches` in the place of `load`, which takes the same options."""
    assert load_line(printed) == load_line(command("inspect data"))
    return next(iter(eval(load_line(printed).replace(".load(", ".batches("))))


def plot():
    """Return the pixels and the texts of the plot of the dataset."""
    matplotlib = pytest.importorskip("matplotlib")
    command("inspect data --plot plot.png")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        command("inspect data --plot plot.svg")
    with Image.open("plot.png") as picture:
        pixels = np.asarray(picture.convert("RGB")).astype(int)
    return pixels, re.findall(">([^<]+)</text>", Path("plot.svg").read_text(encoding="utf-8"))


def area_of(pixels, colour, over=None):
    """Count the pixels that have a colour, or that have it as it shows over a shade of grey."""
    shown = colour if over is None else 0.6 * np.array(colour) + 0.4 * over
    return (np.abs(pixels - shown) <= 2).all(axis=-1).sum()


def test_sounds_are_described_and_load_as_printed():
    save_sounds()
    printed = convert("sounds")
    for text in (printed, command("inspect data")):
        for words in ("0.25 to 2 s", "8,000 Hz (6), 16,000 Hz (2)", "1 channel (4)", "2 channels (4)"):
            assert words in text
    [statistics] = re.findall('"rates":.*?"channels":.*?]]', re.sub(r"\s", "", command("inspect data --json")))
    assert json.loads(f"{{{statistics}}}") == {
        "rates": [[8000, 6, [6000, 16000]], [16000, 2, [4000, 8000]]],
        "channels": [[1, 4], [2, 4]],
    }
    x, y = first_batch(printed)
    assert (x.shape, x.dtype, sorted(y)) == ((ROWS, 16000, 1), np.float32, [0] * 4 + [1] * 4)


@pytest.mark.parametrize("sizes", [SIZES, [(24, 36)] * ROWS], ids=["several sizes", "one size"])
@pytest.mark.parametrize(
    ("values", "arguments"),
    [
        ([0, 255], PAIRS),
        ([0, 128, 255], PAIRS),
        (BLACK_RED_GREEN, PAIRS),
        ([0, 255], ARRAY_PAIRS),
        ([0, 1], ARRAY_PAIRS),
        ([0, 255], IMAGES_AND_ARRAYS),
        ([0, 255], f"{IMAGES_AND_ARRAYS} --mask y"),
        ([0, 1, 2], IMAGES_AND_ARRAYS),
        ([0, 128, 255], f"{IMAGES_AND_ARRAYS} --categorical y"),
    ],
)
def test_the_printed_line_gives_masks_as_class_ids(values, arguments, sizes):
    for ending in ("png", "npy"):
        save("x", photos(sizes), ending)
        save("y", stripes(sizes, values), ending)
    printed = convert(arguments)
    x, y = first_batch(printed)
    assert x.shape[:3] == y.shape[:3]
    assert np.unique(y).tolist() == list(range(len(values)))
    assert "#" not in load_line(printed)


@pytest.mark.parametrize(("values", "loaded"), [([0, 255], [0, 1]), ([0, 0, 254, 255], [0, 254, 255])])
def test_floats_are_divided_only_if_all_are_0_or_255(values, loaded):
    save("x", photos(SIZES), "npy")
    save("y", [mask.astype(np.float32) for mask in stripes(SIZES, values)], "npy")
    _, y = first_batch(convert(ARRAY_PAIRS))
    assert np.unique(y).tolist() == loaded


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [PAIRS, IMAGES_AND_ARRAYS])
def test_the_printed_line_trains_on_masks_of_0_and_255(tf, arguments):
    masks = stripes(SIZES, [0, 255])
    save("x", masks)
    for ending in ("png", "npy"):
        save("y", masks, ending)
    train = eval(load_line(convert(f"{arguments} --allow duplicates")))
    keras = tf.keras
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.layers.Rescaling(2 / 255, -1), keras.layers.Dense(1, "sigmoid")])
    model.compile(keras.optimizers.Adam(0.5), "binary_crossentropy")
    assert 0 < model.fit(train, epochs=8, shuffle=False, verbose=0).history["loss"][-1] < 0.1


def test_the_values_of_masks_are_shown():
    save("x", photos(SIZES))
    save("y", stripes(SIZES, [0, 255]))
    for text in (convert(PAIRS), command("inspect data")):
        assert "values 0 (50.0%), 255 (50.0%)" in text
    half = sum(height * width for height, width in SIZES) // 2
    assert f'"pixels":[[0,{half}],[255,{half}]]' in re.sub(r"\s", "", command("inspect data --json"))


@pytest.mark.parametrize("sizes", [SIZES, [(24, 36)] * ROWS], ids=["several sizes", "one size"])
def test_the_printed_line_keeps_a_pair_for_super_resolution_apart(sizes):
    save("x", photos(sizes))
    save("y", photos([(2 * height, 2 * width) for height, width in sizes]))
    x, y = first_batch(convert(PAIRS))
    assert y.shape == (ROWS, 2 * x.shape[1], 2 * x.shape[2], 3)


def test_the_printed_line_loads_tiles():
    save("x", photos(SIZES))
    save("y", stripes(SIZES, [0, 255]))
    x, y = first_batch(convert(f"{PAIRS} --tile 16,16"))
    assert (x.shape, y.shape, np.unique(y).tolist()) == ((32, 16, 16, 3), (32, 16, 16, 1), [0, 1])


@pytest.mark.parametrize("box", [[2, 4, 10, 12], [[2, 4, 10, 12]] * 2], ids=["one box", "a list"])
def test_a_label_like_boxes_is_loaded_unmoved_and_the_flag_is_named(box):
    save("x", [np.full((*size, 3), row, np.uint8) for row, size in enumerate(SIZES)])
    pq.write_table(pa.table({"x": [f"x/{row}.png" for row in range(ROWS)], "where": [box] * ROWS}), "t.parquet")
    printed = convert("t.parquet --image x --label where")
    x, y = first_batch(printed)
    assert (x.shape, y.tolist()) == ((ROWS, 38, 40, 3), [box] * ROWS)
    assert "convert with --boxes where" in load_line(printed)

    printed = convert("t.parquet --image x --label where --boxes where")
    x, y = first_batch(printed)
    assert x.shape == (ROWS, 224, 224, 3)
    assert np.allclose(sorted(y.reshape(ROWS, -1)[:, 0]), [2 * 224 / width for _, width in SIZES])
    assert "#" not in load_line(printed)
    pixels, _ = plot()
    assert area_of(pixels[-150:], BLUE) > 100  # The strip is below any chart.


def test_sounds_are_drawn_as_waveforms_with_no_panel_for_ids_or_bytes():
    save_sounds()
    convert("sounds")
    pixels, texts = plot()
    assert texts.count("seconds") == 4
    assert not [text for text in texts if "bytes" in text or "(id)" in text]
    assert area_of(pixels, ORANGE) > 2000  # This is the second channel.


@pytest.mark.parametrize("shape", [(5000,), (5000, 3), (3, 200), (400, 12)])
def test_signals_are_drawn_as_waveforms(shape):
    signals = np.random.default_rng(0).normal(size=(ROWS, *shape))
    signals.reshape(ROWS, -1)[:, :2] = [np.nan, np.inf]
    npy2tfrec.convert({"x": signals, "tokens": np.arange(ROWS * 50).reshape(ROWS, 50)}, "data")
    pixels, texts = plot()
    assert texts.count("steps") == 4
    assert (area_of(pixels, GREEN) > 20) == (len(shape) == 2)


@pytest.mark.parametrize(("dtype", "fits"), [("uint8", True), ("uint8", False), ("float32", True)])
def test_the_classes_of_a_volume_have_distinct_colours(dtype, fits):
    masks = np.zeros((ROWS, 12, 12, 12), dtype)
    for position, value in enumerate([1, 11, 21]):  # They lie far from the middle slice.
        masks[:, 1, 4 * position : 4 * position + 4, :6] = value
    volumes = np.zeros((ROWS, 12 if fits else 16, 12, 12, 1), np.float32)
    volumes[:, 1, :, 1:] = 1
    npy2tfrec.convert({"scan": volumes, "organs": masks}, "data", label="organs")
    pixels, texts = plot()
    assert ("organs (label) over scan" in texts) == fits
    for colour in (BLUE, ORANGE, GREEN):
        assert area_of(pixels, colour, over=255 if fits else None) > 5000


@pytest.mark.parametrize("is_marked", [True, False], ids=["marked as a mask", "as before 2.0"])
def test_the_colours_of_a_mask_are_drawn_over_its_image(is_marked):
    save("x", [np.full((*size, 3), 100, np.uint8) for size in SIZES])
    save("y", stripes(SIZES, BLACK_RED_GREEN))
    convert(PAIRS)
    if not is_marked:
        [path] = Path("data").glob("*.json")
        manifest = json.loads(path.read_text(encoding="utf-8"))
        for feature in manifest["features"]:
            feature.pop("mask", None)
        path.write_text(json.dumps(manifest), encoding="utf-8")
    pixels, texts = plot()
    assert {"y (label) over x", "#ff0000", "#00ff00"} <= set(texts)
    for colour in [(100, 100, 100), *BLACK_RED_GREEN[1:]]:
        assert area_of(pixels, colour, over=100) > 10_000


def test_a_photo_that_is_a_label_is_drawn_as_a_photo():
    clean = photos([(64, 64)] * ROWS)
    for photo in clean:
        photo[:16] = (200, 30, 90)
    save("x", photos([(64, 64)] * ROWS))
    save("y", clean)
    convert(PAIRS)
    pixels, texts = plot()
    assert {"x", "y (label)"} <= set(texts)
    assert area_of(pixels, (200, 30, 90)) > 10_000
