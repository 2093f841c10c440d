"""Writes the small, made-up files that the recipes in docs/ use: python sample_files.py FOLDER

Needs pandas, Pillow and h5py.
"""

import json
import os
import sys
import wave
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
from PIL import Image


def arrays(rng):
    y = rng.integers(3, size=200)
    np.save("train_x.npy", (y[:, None] + rng.normal(size=(200, 20))).astype("float32"))
    np.save("train_y.npy", y)
    np.save("train_hot.npy", np.eye(3, dtype="float32")[y])
    for name in ("a", "b", "c"):
        np.save(made(f"vol/{name}.npy"), volume := rng.random((8, 8, 8), np.float32))
        np.save(made(f"seg/{name}_mask.npy"), volume > 0.5)
    with h5py.File("run.h5", "w") as file:
        file["scans/images"], file["scans/labels"], file["settings"] = rng.random((200, 4, 4)), y, [0.1, 0.2]


def tables(rng):
    y = rng.integers(3, size=200)
    pets = pd.DataFrame({"name": [f"pet{n}" for n in range(200)], "home": rng.choice(["flat", "farm"], 200)})
    pets = pets.assign(kg=4.0 + 9 * y, years=rng.integers(15, size=200), kind=np.array(["cat", "dog", "goat"])[y])
    pets.loc[::17, "kg"] = np.nan
    pets[:150].to_csv("pets.csv", index=False)
    pets[150:180].to_csv("more_pets.csv", index=False)
    pets[180:].drop(columns="kind").to_csv("new_pets.csv", index=False)

    hours = pd.date_range("2024-01-01", periods=500, freq="h")
    pd.DataFrame({"time": hours, "heat": rng.random(500), "demand": rng.random(500)}).to_csv("demand.csv", index=False)
    pd.DataFrame({"tokens": [[5, 2, 8], [7], [1, 4]], "y": [0, 1, 0]}).to_parquet("texts.parquet")


def images(rng):
    """Ten pictures of a bright square, in each layout that is read."""
    kinds = ["cat", "dog"] * 5
    coco = {"images": [], "annotations": [], "categories": [{"id": 0, "name": "cat"}, {"id": 1, "name": "dog"}]}
    for n, kind in enumerate(kinds):
        inside = np.zeros((48, 64), np.uint8)
        inside[n : n + 20, n : n + 20] = 1
        picture = Image.fromarray(rng.integers(50, size=(48, 64, 3), dtype=np.uint8) + 200 * inside[..., None])
        for folder in (f"photos/{kind}", "imgs", "val2017", "VOC2012/JPEGImages"):
            picture.save(made(f"{folder}/{n}.jpg"))
        Image.fromarray(inside).save(made(f"seg/{n}.png"))
        Image.fromarray(255 * inside).save(made(f"drawn/{n}.png"))
        painted = Image.fromarray(inside)
        painted.putpalette([0, 0, 0, 255, 0, 0])
        painted.save(made(f"painted/{n}.png"))
        picture.save(made(f"large/{n}.png"))
        picture.reduce(2).save(made(f"small/{n}.png"))
        coco["images"].append({"id": n, "file_name": f"{n}.jpg", "width": 64, "height": 48})
        coco["annotations"].append({"id": n, "image_id": n, "category_id": n % 2, "bbox": [n, n, 20, 20]})
        box = f"<xmin>{n}</xmin><ymin>{n}</ymin><xmax>{n + 20}</xmax><ymax>{n + 20}</ymax>"
        voc = f"<annotation><object><name>{kind}</name><bndbox>{box}</bndbox></object></annotation>"
        made(f"VOC2012/Annotations/{n}.xml").write_text(voc)
    made("annotations/instances_val2017.json").write_text(json.dumps(coco))
    paths = [f"imgs/{n}.jpg" for n in range(10)]
    pd.DataFrame({"path": paths, "breed": kinds}).to_csv("labels.csv", index=False)
    pd.DataFrame({"name": range(10), "breed": kinds}).to_csv("names.csv", index=False)
    pd.DataFrame({"image": [Path(path).read_bytes() for path in paths], "label": kinds}).to_parquet("cats.parquet")
    boxes = [[[n, n, n + 20.0, n + 20.0]] for n in range(10)]
    pd.DataFrame({"path": paths, "corners": boxes}).to_parquet("found.parquet")


def sounds(rng):
    """Ten tones of half a second to one and a half, at 16,000 samples a second."""
    kinds = ["low", "high"] * 5
    paths = [f"sounds/{kind}/{n}.wav" for n, kind in enumerate(kinds)]
    for path, kind in zip(paths, kinds, strict=True):
        seconds = np.arange(rng.integers(8000, 24000)) / 16000
        tone = np.sin(2 * np.pi * (220 if kind == "low" else 880) * seconds)
        with wave.open(str(made(path)), "wb") as file:
            file.setnchannels(1)
            file.setsampwidth(2)
            file.setframerate(16000)
            file.writeframes((10000 * tone).astype("<i2").tobytes())
    pd.DataFrame({"path": paths, "pitch": kinds}).to_csv("clips.csv", index=False)


def made(path):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    return Path(path)


def main():
    for write in (arrays, tables, images, sounds):
        write(np.random.default_rng(0))


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.makedirs(sys.argv[1])
    os.chdir(sys.argv[1])
    main()
