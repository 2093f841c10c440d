"""Accelerate, and Hugging Face's Trainer on top of it."""

import json
from pathlib import Path

import torch
from accelerate import Accelerator, DataLoaderConfiguration
from transformers import Trainer, TrainingArguments
from with_torch import EPOCHS, Net, join, leave, recipe  # noqa: F401


def loop(run, prepared=True, by_rank=False, resumes_by="state", sets_epoch=True, workers=0):
    """It resumes by the loader's own "state", by Accelerate's "stateful" loader, or by "skipping"."""
    stateful = DataLoaderConfiguration(use_stateful_dataloader=resumes_by == "stateful")
    accelerator = Accelerator(cpu=True, dataloader_config=stateful)
    net = Net(run)
    model, optimizer = accelerator.prepare(net, net.optimizer())
    ours = run.batches(by_rank, sample_weight="w").to_dataloader(workers)
    loader = accelerator.prepare(ours) if prepared else ours
    if resumes_by == "state":
        accelerator.register_for_checkpointing(ours)

    first_epoch = steps_done = 0
    if Path("progress.json").exists():
        accelerator.load_state("saved")
        first_epoch, steps_done = json.loads(Path("progress.json").read_text())

    def save(*progress):
        accelerator.save_state("saved")
        if accelerator.is_main_process:
            Path("progress.json").write_text(json.dumps(progress))
        accelerator.wait_for_everyone()

    for epoch in range(first_epoch, EPOCHS):
        batches = loader
        if resumes_by == "skipping" and sets_epoch:
            loader.set_epoch(epoch)
        if resumes_by == "skipping" and steps_done:
            batches = accelerator.skip_first_batches(loader, steps_done)
        for step, batch in enumerate(batches, steps_done + 1):
            optimizer.zero_grad()
            accelerator.backward(model(*batch)["loss"])
            optimizer.step()
            if run.saves_steps:
                save(*divmod(epoch * len(loader) + step, len(loader)))
        steps_done = 0
        save(epoch + 1, 0)
    net.finish()


def trainer(run, workers=0):
    arguments = TrainingArguments(
        "saved",
        num_train_epochs=EPOCHS,
        per_device_train_batch_size=1,
        dataloader_num_workers=workers,
        learning_rate=0.5,
        save_strategy="steps" if run.saves_steps else "epoch",
        save_steps=1,
        use_cpu=True,
        report_to=[],
        disable_tqdm=True,
    )
    net = Net(run)
    dataset = run.batches(by_rank=False, sample_weight="w").to_torch()
    training = Trainer(net, arguments, train_dataset=dataset, data_collator=_as_inputs)
    training.train(resume_from_checkpoint=bool(run.start))
    net.finish()


def _as_inputs(batches):
    return dict(zip("xyw", map(torch.from_numpy, batches[0]), strict=True))
