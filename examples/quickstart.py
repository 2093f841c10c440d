"""From two NumPy files to a trained model: one command, and one call to load()."""

import argparse
import subprocess
import sys
import tempfile

import keras
import numpy as np

from npy2tfrec import load


def npy2tfrec(arguments, folder):
    print(f"\n$ npy2tfrec {arguments}", flush=True)
    subprocess.run([sys.executable, "-m", "npy2tfrec", *arguments.split()], cwd=folder, check=True)


def main(argv=None):
    argparse.ArgumentParser(description=__doc__).parse_args(argv)
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as folder:
        rng = np.random.default_rng(0)
        y = rng.integers(3, size=3000)
        np.save(f"{folder}/train_x.npy", (rng.normal(size=(3, 20))[y] + rng.normal(size=(3000, 20))).astype(np.float32))
        np.save(f"{folder}/train_y.npy", y)

        npy2tfrec("convert x=train_x.npy y=train_y.npy --label y --split train=0.8,val=0.2 -o data", folder)
        npy2tfrec("inspect data", folder)

        model = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(3, "softmax")])
        model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
        # load() shuffles, so Keras is told not to try.
        model.fit(load(f"{folder}/data", batch_size=32, shuffle=True, seed=0), epochs=3, shuffle=False, verbose=2)
        _, accuracy = model.evaluate(load(f"{folder}/data", "val", batch_size=256), verbose=0)
    print(f"Accuracy on held-out rows: {accuracy:.1%}")
    return {"accuracy": accuracy}


if __name__ == "__main__":
    main()
