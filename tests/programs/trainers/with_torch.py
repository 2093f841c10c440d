"""PyTorch's own loaders, and what the trainers that are built on them share."""

import os
from pathlib import Path

import torch
import torch._dynamo  # An optimizer would import it in every fork.
from torch.utils.data import DataLoader

EPOCHS = 3
MOST_ROWS = 512


def join(run):
    """The processes meet through a file, and talk on the loopback interface."""
    torch.set_num_threads(1)
    torch.manual_seed(0)
    if run.processes > 1:
        os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(run.rank)))
        os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(run.processes)))
        os.environ.update(GLOO_SOCKET_IFNAME="lo", MASTER_ADDR="127.0.0.1", MASTER_PORT="1", ACCELERATE_USE_CPU="1")
        store = torch.distributed.FileStore("meeting", run.processes)
        torch.distributed.init_process_group("gloo", store=store, rank=run.rank, world_size=run.processes)


def leave(run):
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


class Net(torch.nn.Module):
    """Logs the rows that it trains on. Row n has the weight 1 + n / MOST_ROWS."""

    def __init__(self, run):
        super().__init__()
        self.run = run
        self.linear = torch.nn.Linear(2, 2)

    def forward(self, x, y, w):
        if self.training:
            self.run.before_step()
            self.run.log(((w - 1) * MOST_ROWS).long().tolist())
        return {"loss": torch.nn.functional.cross_entropy(self.linear(x), y)}

    def optimizer(self):
        return torch.optim.Adam(self.parameters(), 0.1)

    def finish(self):
        self.run.finish(lambda x: self.linear(torch.from_numpy(x)).detach().numpy())


def loop(run, loader, set_epoch=None, wrapper=None):
    """The loader alone holds the position. The loop counts its own steps, and saves each rank by itself."""
    net = Net(run)
    optimizer = net.optimizer()
    model = torch.nn.parallel.DistributedDataParallel(net) if run.processes > 1 else net
    checkpoint = Path(f"{run.rank}.pt")
    parts = {"net": net, "optimizer": optimizer, "loader": loader}
    first_epoch = 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        first_epoch = saved["epoch"]
        for name, part in parts.items():
            part.load_state_dict(saved[name])

    def save(epoch):
        torch.save({"epoch": epoch} | {name: part.state_dict() for name, part in parts.items()}, checkpoint)

    for epoch in range(first_epoch, EPOCHS):
        if set_epoch:
            set_epoch(epoch)
        for batch in wrapper or loader:
            optimizer.zero_grad()
            model(*batch)["loss"].backward()
            optimizer.step()
            if run.saves_steps:
                save(epoch)
        save(epoch + 1)
    net.finish()


def dataloader(run, workers=0, by_rank=True):
    loader = run.batches(by_rank, sample_weight="w").to_dataloader(workers)
    assert isinstance(loader, DataLoader)
    loop(run, loader)


def stateful(run, workers=0, persistent=False, sets_epoch=False):
    from torchdata.stateful_dataloader import StatefulDataLoader

    dataset = run.batches(sample_weight="w").to_torch()
    loader = StatefulDataLoader(dataset, batch_size=None, num_workers=workers, persistent_workers=persistent)
    loop(run, loader, dataset.set_epoch if sets_epoch else None)


def recipe(run, code):
    """Run a program of the docs, which leaves a `model`."""
    exec(code, names := {"__name__": "__main__"})
    linear = next(part for part in names["model"].modules() if isinstance(part, torch.nn.Linear))
    run.finish(lambda x: linear(torch.from_numpy(x)).detach().numpy())
