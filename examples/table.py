"""A table with text and missing values: train, then predict on a file with no label. Full size: 200,000 rows."""

import csv
import random
import shlex
from pathlib import Path

import keras
from common import flags, job_in

from npy2tfrec import batches, load, read_manifest


def made_up_rows(rows):
    rng = random.Random(0)
    fruits = [("apple", 180, ["red", "green"]), ("lime", 60, ["green"]), ("plum", 70, ["red", "purple"])]
    for _ in range(rows):
        fruit, grams, colours = rng.choice(fruits)
        cells = {"grams": round(rng.gauss(grams, 15)), "colour": rng.choice(colours), "shop": rng.choice("ABC")}
        yield {name: "" if rng.random() < 0.03 else cell for name, cell in cells.items()} | {"fruit": fruit}


def rows_of(path):
    with open(path, newline="", encoding="utf-8-sig") as file:
        yield from csv.DictReader(file)


def make_data(rows, label):
    """Every fifth row goes to new.csv without its label. Returns those labels, by id."""
    answers = {}
    with open("train.csv", "w", newline="") as train_file, open("new.csv", "w", newline="") as new_file:
        train, new = csv.writer(train_file), csv.writer(new_file)
        for number, row in enumerate(rows):
            row_id, answer = f"row{number}", row.pop(label)
            if number == 0:
                train.writerow(["row_id", *row, label])
                new.writerow(["row_id", *row])
            if number % 5:
                train.writerow([row_id, *row.values(), answer])
            else:
                new.writerow([row_id, *row.values()])
                answers[row_id] = answer
    return answers


def main(argv=None):
    parser = flags(__doc__)
    parser.add_argument("--csv", type=lambda path: Path(path).resolve(), help="use this table instead")
    parser.add_argument("--label", default="fruit", help="its column of classes")
    args = parser.parse_args(argv)
    if args.csv and args.folder and args.csv.parent == args.folder.resolve():
        parser.error("--folder must not hold the --csv file, which could be overwritten")
    keras.utils.set_random_seed(0)
    with job_in(args.folder) as job:
        rows = rows_of(args.csv) if args.csv else made_up_rows(200_000 if args.full else 600)
        answers = make_data(rows, args.label)
        job.convert(f"train.csv --label {shlex.quote(args.label)} --id row_id -o table")
        job.convert("new.csv --like table -o to_predict")

        # encode=True gives one float32 matrix and class ids, both by the training rows' statistics.
        train = load("table", batch_size=256 if args.full else 32, encode=True, shuffle=True, seed=0)
        manifest = read_manifest("table")
        classes = manifest.class_names()
        if not manifest.feature(args.label).is_text:  # A whole number is its own class id.
            classes = [str(number) for number in range(int(max(classes)) + 1)]
        model = keras.Sequential([keras.layers.Dense(32, "relu"), keras.layers.Dense(len(classes), "softmax")])
        model.compile(keras.optimizers.Adam(0.01), "sparse_categorical_crossentropy", jit_compile=True)
        with job.training():
            model.fit(train, epochs=5, shuffle=False, verbose=2)

        # Without shuffle, rows come in their stored order, so ids and predictions line up.
        scores = model.predict(load("to_predict", batch_size=256, encode=True), verbose=0)
        ids = [row_id.decode() for batch in batches("to_predict", features="row_id") for row_id in batch]
        predictions = {row_id: classes[best] for row_id, best in zip(ids, scores.argmax(axis=1), strict=True)}
        with open("predictions.csv", "w", newline="") as file:
            csv.writer(file).writerows([("row_id", args.label), *predictions.items()])
        return job.report(accuracy=sum(predictions[key] == answer for key, answer in answers.items()) / len(answers))


if __name__ == "__main__":
    main()
