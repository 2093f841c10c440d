"""Lightning."""

from dataclasses import replace
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from with_torch import EPOCHS, Net, join, leave, loop, recipe  # noqa: F401


class Module(lightning.LightningModule):
    def __init__(self, run):
        super().__init__()
        self.net = Net(run)

    def training_step(self, batch):
        return self.net(*map(torch.as_tensor, batch))

    def validation_step(self, batch):
        self.net(*batch)

    def predict_step(self, batch):
        return batch[1]

    def configure_optimizers(self):
        return self.net.optimizer()


def fit(run, workers=0, validates=False, loader="to_dataloader", stops_by_steps=False):
    """With `stops_by_steps`, a run that would be killed ends at max_steps instead, and saves as it does by default."""
    if stops_by_steps:
        run = replace(run, saves_steps=False)
    saving = ModelCheckpoint(
        ".", "saved", every_n_train_steps=int(run.saves_steps) or None, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=run.processes,
        strategy="ddp" if run.processes > 1 else "auto",
        max_epochs=None if stops_by_steps else EPOCHS,
        max_steps=(run.stop or EPOCHS * len(run.batches())) if stops_by_steps else -1,
        callbacks=[saving],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module = Module(run)
    data = run.batches(sample_weight="w")
    train = data.to_dataloader(workers) if loader == "to_dataloader" else data.to_torch()
    in_order = run.batches(sample_weight="w", shuffle=False)
    checkpoint = "saved.ckpt" if Path("saved.ckpt").exists() else None
    trainer.fit(module, train, in_order.to_dataloader() if validates else None, ckpt_path=checkpoint)
    run.before_step()
    module.net.finish()
    predicted = trainer.predict(module, in_order.to_dataloader(workers))
    assert [y.tolist() for y in predicted] == [y.tolist() for _, y, _ in in_order]


def fabric(run):
    loader = run.batches(sample_weight="w").to_dataloader()
    loop(run, loader, wrapper=lightning.Fabric(accelerator="cpu").setup_dataloaders(loader))
