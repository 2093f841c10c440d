"""A CSV of 192 small integers and a float RESULT, with early stopping. Full size: 10 million rows, 3.9 GB."""

import keras
import numpy as np
from common import flags, job_in

from npy2tfrec import load

COLUMNS = 192


def make_data(rows):
    """RESULT is a noisy weighted sum. Cells have a fixed width, so that NumPy can write the text."""
    rng = np.random.default_rng(0)
    weights = rng.normal(0, 0.003, COLUMNS).astype(np.float32)
    template = np.frombuffer(b"0," * COLUMNS + b"0.000\n", np.uint8)
    with open("inputs.csv", "wb") as file:
        file.write(",".join([*(f"f{column}" for column in range(COLUMNS)), "RESULT\n"]).encode())
        for start in range(0, rows, 20_000):
            x = rng.integers(10, size=(min(20_000, rows - start), COLUMNS), dtype=np.uint8)
            result = 0.5 + (x - np.float32(4.5)) @ weights + rng.normal(0, 0.02, len(x))
            thousandths = np.clip(1000 * result, 0, 999).astype(int)
            lines = np.tile(template, (len(x), 1))
            lines[:, : 2 * COLUMNS : 2] += x
            lines[:, -4:-1] += (thousandths[:, None] // [100, 10, 1] % 10).astype(np.uint8)
            lines.tofile(file)


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    rows, batch_size = (10_000_000, 65_536) if args.full else (20_000, 128)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(rows)
        job.convert("inputs.csv --label RESULT --pack x --dtype x=int8 --split train=0.8,val=0.2 -o wide")

        train = load("wide", batch_size=batch_size, normalize=True, shuffle=True, seed=0)
        val = load("wide", "val", batch_size=batch_size, normalize=True)
        model = keras.Sequential([keras.layers.Dense(16, "relu"), keras.layers.Dense(1)])
        model.compile(keras.optimizers.Adam(0.01), "mse", metrics=[keras.metrics.R2Score(name="r2")])
        stop = keras.callbacks.EarlyStopping("val_loss", min_delta=1e-4, patience=1, restore_best_weights=True)
        with job.training():
            fitted = model.fit(train, validation_data=val, epochs=6, callbacks=[stop], shuffle=False, verbose=2)
        return job.report(r2=fitted.history["val_r2"][stop.best_epoch])


if __name__ == "__main__":
    main()
