"""A time series: split in order of time, and cut into sliding windows as it loads. Full size: 2 million rows."""

import keras
import numpy as np
from common import flags, job_in

from npy2tfrec import load


def make_data(rows):
    """Demand follows the hour of the day, and the temperature of six hours ago."""
    rng = np.random.default_rng(0)

    def temperature(hours):
        return 15 + 8 * np.sin(hours / 17) + 4 * np.sin(hours / 5)

    with open("demand.csv", "w") as file:
        file.write("time,temperature,demand\n")
        for start in range(0, rows, 50_000):
            hours = np.arange(start, min(start + 50_000, rows))
            demand = np.sin(2 * np.pi * hours / 24) + (temperature(hours - 6) - 15) / 8 + rng.normal(0, 0.1, len(hours))
            times = np.datetime_as_string(np.datetime64("2000-01-01T00") + hours, "s")
            lines = zip(times, temperature(hours), demand, strict=True)
            file.writelines(f"{time},{degrees:.2f},{amount:.3f}\n" for time, degrees, amount in lines)


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    rows, batch_size = (2_000_000, 1024) if args.full else (4000, 32)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(rows)
        job.convert("demand.csv --label demand --id time --split train=0.8,val=0.2 --ordered -o demand")

        # x is 48 hours of temperature and demand; y is the demand 3 hours after the last of them.
        windows = {"window": 48, "horizon": 3, "encode": True, "batch_size": batch_size}
        train = load("demand", shuffle=True, seed=0, **windows)
        val = load("demand", "val", **windows)
        model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(32, "relu"), keras.layers.Dense(1)])
        model.compile("adam", "mse", metrics=[keras.metrics.R2Score(name="r2")])
        with job.training():
            history = model.fit(train, validation_data=val, epochs=3, shuffle=False, verbose=2).history
        return job.report(r2=history["val_r2"][-1])


if __name__ == "__main__":
    main()
