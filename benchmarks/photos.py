"""Images against Keras's own loader.

python photos.py make FOLDER COUNT WIDTH                 JPEGs of 4:3 in ten class folders
python photos.py epochs FOLDER DATASET ROUNDS            images a second, by way and round, as JSON
"""

import json
import os
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image

DISTINCT = 200


def make(folder, count, width):
    """Noise at every scale, weaker as it gets finer, which compresses about as photos do. Later files are links."""
    rng, size = np.random.default_rng(0), (int(width), int(width) * 3 // 4)

    def octave(cells):
        noise = Image.fromarray(rng.integers(256, size=(cells * 3 // 4, cells, 3), dtype=np.uint8))
        return np.asarray(noise.resize(size, Image.BICUBIC), np.float32) - 128

    paths = [Path(folder, f"class{number % 10}", f"{number}.jpg") for number in range(int(count))]
    scenes = [128 + 0.6 * octave(8) + 0.3 * octave(size[0] // 8) + 0.12 * octave(size[0] // 2) for _ in range(4)]
    for number, path in enumerate(paths):
        path.parent.mkdir(parents=True, exist_ok=True)
        if number < DISTINCT:
            scene = np.roll(scenes[number % 4], 3 * number, axis=1)
            Image.fromarray(scene.clip(0, 255).astype(np.uint8)).save(path, quality=90)
        else:
            os.link(paths[number % DISTINCT], path)


def epochs(folder, dataset, rounds):
    import keras

    import npy2tfrec

    ways = {
        "ours": npy2tfrec.load(dataset, batch_size=32, shuffle=True, image_size=(224, 224), encode="labels"),
        "keras": keras.utils.image_dataset_from_directory(folder, image_size=(224, 224), verbose=False),
    }
    rates = {way: [] for way in ways}
    for _ in range(int(rounds)):
        for way, batches in ways.items():
            start, images = time.perf_counter(), 0
            for x, _ in batches:
                # Not the loop's end, which may wait for seconds until tf.data's autotuner wakes.
                images, seconds = images + x.shape[0], time.perf_counter() - start
            rates[way].append(images / seconds)
            assert images == npy2tfrec.read_manifest(dataset).splits["train"].rows
    print(json.dumps(rates))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
