"""uint8 images, resized in the pipeline, with GPU memory growth set. Full size: 2,000 of 480x640x3, 1.8 GB."""

import keras
import numpy as np
import tensorflow as tf
from common import flags, job_in, save_in_pieces

from npy2tfrec import load


def make_data(rows, height, width):
    """A red, green or blue patch somewhere in noise."""
    rng = np.random.default_rng(0)
    colours = rng.integers(3, size=rows)

    def pictures(part):
        images = rng.integers(128, size=(len(colours[part]), height, width, 3), dtype=np.uint8)
        for image, colour in zip(images, colours[part], strict=True):
            top, left = rng.integers([height // 2, width // 2])
            image[top : top + height // 2, left : left + width // 2, colour] += 127
        return images

    save_in_pieces("images.npy", (rows, height, width, 3), np.uint8, pictures)
    np.save("colours.npy", colours)


def shrink(images, labels):
    """Images stay uint8 on disk, and only the small float32 ones reach the GPU."""
    return tf.image.resize(images, (48, 64)) / 255, labels


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    shape = (2000, 480, 640) if args.full else (300, 96, 128)
    # Or TensorFlow takes nearly all of a GPU's memory at its first use.
    for gpu in tf.config.list_physical_devices("GPU"):
        tf.config.experimental.set_memory_growth(gpu, True)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(*shape)
        job.convert("image=images.npy colour=colours.npy --label colour --split train=0.8,val=0.2 -o pictures")

        train = load("pictures", batch_size=16, shuffle=True, seed=0).map(shrink).prefetch(2)
        val = load("pictures", "val", batch_size=16).map(shrink).prefetch(2)
        model = keras.Sequential(
            [
                keras.layers.Conv2D(8, 3, strides=2, activation="relu"),
                keras.layers.GlobalMaxPooling2D(),
                keras.layers.Dense(3, "softmax"),
            ]
        )
        model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
        with job.training():
            history = model.fit(train, validation_data=val, epochs=3, shuffle=False, verbose=2).history
        return job.report(accuracy=history["val_accuracy"][-1])


if __name__ == "__main__":
    main()
