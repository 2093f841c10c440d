"""Volumes and masks, one file each, paired by the id in their names. Full size: 200 of 64x64x64."""

from pathlib import Path

import keras
import numpy as np
from common import flags, job_in

from npy2tfrec import load


def make_data(scans, side):
    """A bright ball in noise."""
    rng = np.random.default_rng(0)
    grid = np.indices((side,) * 3).transpose(1, 2, 3, 0) / side
    for folder in ("vol", "seg"):
        Path(folder).mkdir(exist_ok=True)
    for scan in range(scans):
        mask = np.linalg.norm(grid - rng.uniform(0.3, 0.7, 3), axis=-1) < rng.uniform(0.2, 0.35)
        np.save(f"vol/scan{scan}.npy", (mask + rng.normal(0, 0.4, mask.shape)).astype(np.float32))
        np.save(f"seg/scan{scan}_mask.npy", mask.astype(np.uint8))


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    scans, side = (200, 64) if args.full else (60, 16)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(scans, side)
        job.convert("'image=vol/{id}.npy' 'mask=seg/{id}_mask.npy' --label mask --split train=0.8,val=0.2 -o scans")

        train = load("scans", batch_size=2, shuffle=True, seed=0)
        val = load("scans", "val", batch_size=2)
        model = keras.Sequential(
            [
                keras.layers.Reshape((side, side, side, 1)),
                keras.layers.Conv3D(4, 3, padding="same", activation="relu"),
                keras.layers.Conv3D(1, 1, activation="sigmoid"),
                keras.layers.Reshape((side, side, side)),
            ]
        )
        model.compile(
            keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=[keras.metrics.BinaryIoU([1], name="iou")]
        )
        with job.training():
            history = model.fit(train, validation_data=val, epochs=3, shuffle=False, verbose=2).history
        return job.report(iou=history["val_iou"][-1])


if __name__ == "__main__":
    main()
