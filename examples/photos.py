"""A folder of JPEGs for each class, cropped and flipped at random. Full size: 10,000 of about 500x375."""

from pathlib import Path

import keras
import numpy as np
from common import flags, job_in
from PIL import Image, ImageDraw

import npy2tfrec
from npy2tfrec import transforms as T

COLOURS = {"leaf": (40, 200, 60), "poppy": (220, 40, 40), "sky": (50, 90, 230)}


def make_data(rows, height, width):
    """A patch of colour somewhere in noise. The sizes differ, as those of real photos do."""
    rng = np.random.default_rng(0)
    for number in range(rows):
        name, size = rng.choice(list(COLOURS)), rng.integers([0.8 * height, 0.8 * width], [height, width])
        image = Image.fromarray(rng.integers(128, size=(*size, 3), dtype=np.uint8))
        corner = rng.integers(size[::-1] // 2)
        ImageDraw.Draw(image).ellipse([*corner, *(corner + size[::-1] // 2)], COLOURS[name])
        Path("photos", name).mkdir(parents=True, exist_ok=True)
        image.save(f"photos/{name}/{number}.jpg")


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    side = 224 if args.full else 48
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(*((10_000, 375, 500) if args.full else (400, 60, 80)))
        job.convert("photos --split train=0.8,val=0.2 --stratify label -o data")

        # Each epoch sees another part of each photo. Validation always sees the middle.
        at_random = [T.RandomResizedCrop(side, scale=(0.4, 1)), T.RandomFlip()]
        centred = [T.Resize(side), T.CenterCrop(side)]
        train = npy2tfrec.load("data", batch_size=32, shuffle=True, seed=0, encode="labels", transform=at_random)
        val = npy2tfrec.load("data", "val", encode="labels", transform=centred)
        model = keras.Sequential(
            [
                keras.layers.Rescaling(1 / 255),
                keras.layers.Conv2D(16, 4, strides=4, activation="relu"),
                keras.layers.GlobalMaxPooling2D(),
                keras.layers.Dense(len(npy2tfrec.read_manifest("data").class_names()), "softmax"),
            ]
        )
        model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
        with job.training():
            model.fit(train, epochs=5, shuffle=False, verbose=2)
        return job.report(accuracy=model.evaluate(val, verbose=0)[1])


if __name__ == "__main__":
    main()
