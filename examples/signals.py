"""Long two-channel signals with a scalar target, into a Dense model. Full size: (2352, 131072, 2), 2.5 GB."""

import keras
import numpy as np
from common import flags, job_in, save_in_pieces

from npy2tfrec import load


def make_data(rows, length):
    """A tone in noise. The target is its amplitude."""
    rng = np.random.default_rng(0)
    amplitude = rng.uniform(-1, 1, rows).astype(np.float32)
    phase = np.linspace(0, 100, length, dtype=np.float32)
    tone = np.stack([np.sin(phase), np.cos(phase)], axis=1)

    def signals(part):
        clean = amplitude[part, None, None] * tone
        return clean + 0.2 * (rng.random(clean.shape, np.float32) - 0.5)

    save_in_pieces("train_x.npy", (rows, length, 2), np.float32, signals)
    np.save("train_y.npy", amplitude)


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    rows, length = (2352, 131072) if args.full else (600, 512)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(rows, length)
        job.convert("x=train_x.npy y=train_y.npy --label y --split train=0.8,val=0.2 -o signals")

        train = load("signals", batch_size=16, shuffle=True, seed=0)
        val = load("signals", "val", batch_size=16)
        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
        # Adam moves every weight by about the rate, so a wide layer needs a small one.
        model.compile(keras.optimizers.Adam(0.1 / length), "mse", metrics=[keras.metrics.R2Score(name="r2")])
        with job.training():
            history = model.fit(train, validation_data=val, epochs=3, shuffle=False, verbose=2).history
        return job.report(r2=history["val_r2"][-1])


if __name__ == "__main__":
    main()
