"""Train a PyTorch model from batches().to_torch(), with no TensorFlow. Full size: (2000000, 256) float32, 2 GB."""

import numpy as np
import torch
from common import flags, job_in, save_in_pieces
from torch.utils.data import DataLoader

from npy2tfrec import batches

CLASSES = 10


def make_data(rows, width):
    """Sorted by class, which only a shuffle of the whole split can train on."""
    rng = np.random.default_rng(0)
    centres = rng.standard_normal((CLASSES, width), np.float32)
    y = np.arange(rows) * CLASSES // rows
    shape = (rows, width)
    save_in_pieces("x.npy", shape, np.float32, lambda part: rng.normal(centres[y[part]]))
    np.save("y.npy", y)


def main(argv=None):
    args = flags(__doc__).parse_args(argv)
    rows, width = (2_000_000, 256) if args.full else (5000, 32)
    torch.manual_seed(0)
    with job_in(args.folder) as job:
        make_data(rows, width)
        job.convert("x.npy y.npy --label y --split train=0.8,val=0.2 -o classes")

        model = torch.nn.Sequential(torch.nn.Linear(width, 64), torch.nn.ReLU(), torch.nn.Linear(64, CLASSES))
        optimizer = torch.optim.Adam(model.parameters(), 0.01)
        # The rows come batched, hence batch_size=None.
        train = DataLoader(batches("classes", batch_size=256, shuffle=True, seed=0).to_torch(), batch_size=None)
        with job.training():
            for _ in range(2):  # Each pass is the next epoch, in a new order.
                for x, y in train:
                    optimizer.zero_grad()
                    torch.nn.functional.cross_entropy(model(x), y).backward()
                    optimizer.step()

        with torch.no_grad():
            val = DataLoader(batches("classes", "val", batch_size=1024).to_torch(), batch_size=None)
            right = [model(x).argmax(1) == y for x, y in val]
        return job.report(accuracy=torch.cat(right).float().mean().item())


if __name__ == "__main__":
    main()
