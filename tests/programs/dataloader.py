"""Prints what DataLoaders give, as JSON: python dataloader.py DATASET CASE..."""

import json
import sys
from itertools import islice

import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

import npy2tfrec


def open_batches(**options):
    return npy2tfrec.batches(sys.argv[1], features="n", label=False, **options)


def listed(batches):
    return [batch.tolist() for batch in batches]


def epochs(workers, start_method, is_persistent, rank, options):
    """Two epochs, and then epoch 7 twice, unless each would spawn the workers anew."""
    dataset = open_batches(batch_size=16, rank=rank, world_size=2, **options).to_torch()
    settings = {"multiprocessing_context": start_method, "persistent_workers": is_persistent} if workers else {}
    loader = DataLoader(dataset, batch_size=None, num_workers=workers, **settings)
    found = [listed(loader) for _ in range(2)]
    dataset.set_epoch(7)
    found += [listed(loader) for _ in range(2) if is_persistent or start_method != "spawn"]
    assert {len(loader)} == set(map(len, found))
    return found


def check_resuming(is_persistent):
    """From a state into workers, and from theirs back. Returns the refusal of a state without a count."""
    before, after, again = (open_batches(shuffle=True) for _ in range(3))
    loader = DataLoader(after.to_torch(), batch_size=None, num_workers=2, persistent_workers=is_persistent)
    running = iter(before)
    listed(islice(running, 3))
    after.load_state_dict(before.state_dict())
    assert len(loader) == 7
    for expected in (running, before, before):
        torch.manual_seed(0)
        found = listed(loader)
        assert found == listed(expected) and len(loader) == 10
        again.load_state_dict(after.state_dict(2))
        assert listed(again) == found[2:]
    try:
        after.state_dict()
    except npy2tfrec.UsageError as error:
        return str(error)


class Refusals(IterableDataset):
    """What each worker is told when it goes through plain batches."""

    def __init__(self, open_in_worker):
        self.open_in_worker = open_in_worker

    def __iter__(self):
        try:
            iter(self.open_in_worker())
            yield ""
        except npy2tfrec.UsageError as error:
            yield str(error)


def plain_batches_refuse():
    outside = open_batches(world_size=2)
    ways = {
        "whole": open_batches,
        "one rank's, from outside": lambda: outside,
        "cut by worker": lambda: open_batches(rank=get_worker_info().id, world_size=2),
    }

    def are_refused(way, workers):
        loader = DataLoader(Refusals(way), batch_size=None, num_workers=workers, multiprocessing_context="fork")
        return ["to_torch()" in told for told in loader]

    return {name: are_refused(way, 2) for name, way in ways.items()} | {
        "in one worker": are_refused(lambda: outside, 1)
    }


if __name__ == "__main__":
    found = {"epochs": [epochs(*json.loads(case)) for case in sys.argv[2:]]}
    print(json.dumps(found | {"refusals": [check_resuming(p) for p in (False, True)], "plain": plain_batches_refuse()}))
