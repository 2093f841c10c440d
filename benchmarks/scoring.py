"""Preprocessing one row, against scikit-learn: python scoring.py TABLE.parquet DATASET CALLS. Prints seconds as JSON.

Both fill and standardise the numbers, and one-hot encode the categories. Their results are compared first.
"""

import json
import statistics
import sys
import time

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import npy2tfrec

table_path, dataset, calls = sys.argv[1:]
table = pd.read_parquet(table_path)
numbers = list(table.select_dtypes("number"))
categories = [name for name in table if name not in numbers]
theirs = ColumnTransformer(
    [
        ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), numbers),
        ("categories", OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    ]
).fit(table)
ours = npy2tfrec.Preprocessor(dataset, encode=True)

frame = table.head(1)
[row] = json.loads(frame.to_json(orient="records", double_precision=15))
is_known = [not name.endswith("<unknown>") for name in npy2tfrec.read_manifest(dataset).encoded_names()]
for x in (ours(row), ours(frame)):
    np.testing.assert_allclose(x[:, is_known], theirs.transform(frame), atol=1e-4)

ways = {"dict": lambda: ours(row), "frame": lambda: ours(frame), "scikit-learn": lambda: theirs.transform(frame)}
seconds = {name: [] for name in ways}
for _ in range(int(calls)):
    for name, call in ways.items():
        start = time.perf_counter()
        call()
        seconds[name].append(time.perf_counter() - start)
print(json.dumps({name: statistics.median(times) for name, times in seconds.items()}))
