"""Prints the rows that each rank's DataLoader gives in each epoch: python dataloader.py DATASET CASE..."""

import json
import sys

from torch.utils.data import DataLoader

import npy2tfrec


def epochs(path, workers, start_method, is_persistent, rank, options):
    data = npy2tfrec.batches(path, features="n", label=False, batch_size=16, rank=rank, world_size=2, **options)
    settings = {"multiprocessing_context": start_method, "persistent_workers": is_persistent} if workers else {}
    loader = DataLoader(dataset := data.to_torch(), batch_size=None, num_workers=workers, **settings)
    found = [[batch.tolist() for batch in loader] for _ in range(2)]
    dataset.set_epoch(7)
    found += [[batch.tolist() for batch in loader] for _ in range(1 if start_method == "spawn" else 2)]
    assert {len(loader)} == set(map(len, found))
    return found


if __name__ == "__main__":
    print(json.dumps([epochs(sys.argv[1], *json.loads(case)) for case in sys.argv[2:]]))
