"""Lightning."""

from pathlib import Path

import lightning
from lightning.pytorch.callbacks import ModelCheckpoint
from with_torch import EPOCHS, Net, join, leave, recipe  # noqa: F401


class Module(lightning.LightningModule):
    def __init__(self, run):
        super().__init__()
        self.net = Net(run)

    def training_step(self, batch):
        return self.net(*batch)

    def validation_step(self, batch):
        self.net(*batch)

    def predict_step(self, batch):
        return batch[1]

    def configure_optimizers(self):
        return self.net.optimizer()


def fit(run, workers=0, validates=False):
    saving = ModelCheckpoint(
        ".", "saved", every_n_train_steps=int(run.saves_steps) or None, enable_version_counter=False
    )
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=run.processes,
        strategy="ddp" if run.processes > 1 else "auto",
        max_epochs=EPOCHS,
        callbacks=[saving],
        logger=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    module = Module(run)
    train = run.batches(sample_weight="w").to_dataloader(workers)
    in_order = run.batches(sample_weight="w", shuffle=False)
    checkpoint = "saved.ckpt" if Path("saved.ckpt").exists() else None
    trainer.fit(module, train, in_order.to_dataloader() if validates else None, ckpt_path=checkpoint)
    module.net.finish()
    predicted = trainer.predict(module, in_order.to_dataloader(workers))
    assert [y.tolist() for y in predicted] == [y.tolist() for _, y, _ in in_order]
