"""Sentences as word vectors, into a classifier. Full size: (51182, 100, 300) float32, 6.1 GB."""

import keras
import numpy as np
from common import flags, job_in, save_in_pieces

from npy2tfrec import load

TOPICS = 5


def make_data(rows, words, width):
    """A third of a sentence's words are the ten of its topic."""
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((5000, width), np.float32)
    topics = rng.integers(TOPICS, size=rows)

    def sentences(part):
        tokens = rng.integers(len(vectors), size=(len(topics[part]), words))
        return vectors[np.where(rng.random(tokens.shape) < 1 / 3, 10 * topics[part, None] + tokens % 10, tokens)]

    save_in_pieces("vectors.npy", (rows, words, width), np.float32, sentences)
    np.save("topics.npy", topics)


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    shape = (51182, 100, 300) if args.full else (1000, 40, 100)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(*shape)
        job.convert("x=vectors.npy y=topics.npy --label y --split train=0.8,val=0.2 --stratify y -o embeddings")

        train = load("embeddings", batch_size=32, shuffle=True, seed=0)
        val = load("embeddings", "val", batch_size=32)
        model = keras.Sequential([keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(TOPICS, "softmax")])
        model.compile(keras.optimizers.Adam(0.02), "sparse_categorical_crossentropy", metrics=["accuracy"])
        with job.training():
            history = model.fit(train, validation_data=val, epochs=3, shuffle=False, verbose=2).history
        return job.report(accuracy=history["val_accuracy"][-1])


if __name__ == "__main__":
    main()
