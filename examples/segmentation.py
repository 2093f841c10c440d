"""Volumes and masks, paired by the id in their names, learnt from random patches. Full size: 200 of about 64x64x64."""

from pathlib import Path

import keras
import numpy as np
from common import flags, job_in

from npy2tfrec import load
from npy2tfrec import transforms as T


def make_data(scans, side):
    """A bright ball in noise. The scans differ in their number of slices, as real ones do."""
    rng = np.random.default_rng(0)
    for folder in ("vol", "seg"):
        Path(folder).mkdir(exist_ok=True)
    for scan in range(scans):
        slices = rng.integers(0.75 * side, 1.25 * side)
        grid = np.indices((slices, side, side)).transpose(1, 2, 3, 0) / side
        mask = np.linalg.norm(grid - rng.uniform(0.3, 0.7, 3), axis=-1) < rng.uniform(0.2, 0.35)
        np.save(f"vol/scan{scan}.npy", (mask + rng.normal(0, 0.4, mask.shape)).astype(np.float32))
        np.save(f"seg/scan{scan}_mask.npy", mask.astype(np.uint8))


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    scans, side = (200, 64) if args.full else (60, 16)
    patch = (32, 32, 32) if args.full else (10, 10, 10)
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(scans, side)
        job.convert("'image=vol/{id}.npy' 'mask=seg/{id}_mask.npy' --label mask --split train=0.8,val=0.2 -o scans")

        # A volume and its mask are cut and flipped alike. The model takes any size, so it is scored on whole scans.
        train = load("scans", batch_size=2, shuffle=True, seed=0, transform=[T.RandomCrop(patch), T.RandomFlip()])
        val = load("scans", "val", batch_size=1, pad=True, pad_value={"mask": 0})
        model = keras.Sequential(
            [
                keras.Input((None, None, None)),
                keras.layers.Lambda(lambda volumes: volumes[..., None]),  # Conv3D needs an axis of channels.
                keras.layers.Conv3D(4, 3, padding="same", activation="relu"),
                keras.layers.Conv3D(1, 1, activation="sigmoid"),
                keras.layers.Lambda(lambda scores: scores[..., 0]),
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
