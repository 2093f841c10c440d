"""Two token inputs and a one-hot target, stored as class ids. Full size: a target of (1356, 131, 10633), 7.6 GB."""

from pathlib import Path

import keras
import numpy as np
from common import flags, job_in, save_in_pieces

from npy2tfrec import load


def make_data(rows, source_length, target_length, vocabulary, dtype):
    """Each word of an answer follows from the one before. As in real text, a few words are most of it."""
    rng = np.random.default_rng(0)
    common_words = rng.choice(vocabulary, 50, replace=False)
    answers = common_words[(rng.integers(50, size=(rows, 1)) + np.arange(target_length + 1)) % 50]
    np.save("encoder.npy", rng.integers(vocabulary, size=(rows, source_length), dtype=np.int32))
    np.save("decoder.npy", answers[:, :-1].astype(np.int32))
    shape = (rows, target_length, vocabulary)
    save_in_pieces("target.npy", shape, dtype, lambda part: answers[part, 1:, None] == np.arange(vocabulary))


def make_model(source_length, target_length, vocabulary):
    source, previous = keras.Input((source_length,), dtype="int32"), keras.Input((target_length,), dtype="int32")
    state = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(vocabulary, 32)(source))
    decoded = keras.layers.SimpleRNN(32, return_sequences=True)(
        keras.layers.Embedding(vocabulary, 32)(previous), initial_state=[state]
    )
    return keras.Model((source, previous), keras.layers.Dense(vocabulary)(decoded))


def main(argv=None):
    parser = flags(__doc__)
    parser.add_argument("--dtype", default="float32", choices=["float32", "uint8"], help="of the one-hot target")
    args = parser.parse_args(argv)
    rows, *sizes = (1356, 433, 131, 10633) if args.full else (600, 20, 12, 1000)
    epochs = 1 if args.full else 2
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        make_data(rows, *sizes, args.dtype)
        job.convert(
            "encoder.npy decoder.npy target.npy --label target --one-hot target --split train=0.9,val=0.1 -o seq2seq"
        )
        before = sum(Path(f"{name}.npy").stat().st_size for name in ("encoder", "decoder", "target"))
        after = sum(path.stat().st_size for path in Path("seq2seq").iterdir())

        # The target is one-hot again in each batch. With one_hot=False it stays ids, for a sparse loss.
        train = load("seq2seq", features=("encoder", "decoder"), batch_size=4, shuffle=True, seed=0)
        val = load("seq2seq", "val", features=("encoder", "decoder"), batch_size=4)
        model = make_model(*sizes)
        loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        model.compile(keras.optimizers.Adam(0.02), loss, metrics=["categorical_accuracy"])
        with job.training():
            history = model.fit(train, validation_data=val, epochs=epochs, shuffle=False, verbose=2).history
        return job.report(accuracy=history["val_categorical_accuracy"][-1], times_smaller=before / after)


if __name__ == "__main__":
    main()
