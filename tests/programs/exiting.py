"""Ends the main thread while the dataset in data/ is being read: python exiting.py WAY"""

import sys
import threading

from torch.utils.data import DataLoader

import npy2tfrec

data = npy2tfrec.batches("data", shuffle=True)


def train():
    threading.main_thread().join()
    for _ in range(2):
        print(sum(map(len, data)))


if sys.argv[1] == "thread":
    threading.Thread(target=train).start()
else:
    loader = DataLoader(data.to_torch(), batch_size=None, num_workers=int("workers" in sys.argv[1]))
    iterator = iter(loader)
    next(iterator)
