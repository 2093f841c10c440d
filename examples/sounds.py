"""A folder of WAV files for each class, cut to one length at random. Full size: 10,000 of 1 to 3 seconds."""

from pathlib import Path

import keras
import numpy as np
import soundfile
from common import flags, job_in

import npy2tfrec
from npy2tfrec import transforms as T

SAMPLE_RATE = 16_000
PITCHES = {"hum": 300, "whistle": 2000, "chirp": 5000}


def make_data(rows, least_samples):
    """A tone in noise. The lengths differ, as those of real recordings do."""
    rng = np.random.default_rng(0)
    for number in range(rows):
        name = rng.choice(list(PITCHES))
        seconds = np.arange(rng.integers(least_samples, 3 * least_samples)) / SAMPLE_RATE
        hertz = PITCHES[name] * rng.uniform(0.9, 1.1)
        tone = rng.uniform(0.3, 0.6) * np.sin(2 * np.pi * hertz * seconds)
        Path("sounds", name).mkdir(parents=True, exist_ok=True)
        soundfile.write(f"sounds/{name}/{number}.wav", tone + rng.normal(0, 0.08, len(tone)), SAMPLE_RATE)


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    rows, samples = (10_000, SAMPLE_RATE) if args.full else (300, SAMPLE_RATE // 8)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(rows, samples)
        job.convert("sounds --split train=0.8,val=0.2 --stratify label -o data")

        # A batch is float32 of (rows, samples, channels). Each epoch hears another part of each sound.
        at_random = T.RandomCrop(samples)
        train = npy2tfrec.load("data", batch_size=16, shuffle=True, seed=0, encode="labels", transform=at_random)
        val = npy2tfrec.load("data", "val", encode="labels", transform=T.CenterCrop(samples))
        model = keras.Sequential(
            [
                keras.layers.Conv1D(16, 16, strides=8, activation="relu"),
                keras.layers.GlobalAveragePooling1D(),
                keras.layers.Dense(len(npy2tfrec.read_manifest("data").class_names()), "softmax"),
            ]
        )
        model.compile(keras.optimizers.Adam(0.03), "sparse_categorical_crossentropy", metrics=["accuracy"])
        with job.training():
            model.fit(train, epochs=4, shuffle=False, verbose=2)
        return job.report(accuracy=model.evaluate(val, verbose=0)[1])


if __name__ == "__main__":
    main()
