"""Real training loops whose steps sleep. Each writes when its steps ended to `truth.json`, and prints no time.

python loops.py plain|lightning|lightning-tqdm|lightning-quiet|huggingface
"""

import json
import sys
import time
from pathlib import Path

import torch

SLEEP, STEPS = 0.2, 30
ENDS = []
DATA = [{"x": row} for row in torch.randn(STEPS * 2, 4)]


def loss_of(model, x):
    time.sleep(SLEEP if ENDS else 5 * SLEEP)
    ENDS.append(time.perf_counter())
    return model(x).square().mean()


def plain():
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step, batch in enumerate(torch.utils.data.DataLoader(DATA, 2)):
        loss = loss_of(model, batch["x"])
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item():.3f}")


def lightning(kind):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            loss = loss_of(self.linear, batch["x"])
            self.log("train_loss", loss)
            return loss

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.01)

    options = {
        "lightning": {},
        "lightning-tqdm": {"callbacks": [lightning.pytorch.callbacks.TQDMProgressBar()]},
        "lightning-quiet": {"enable_progress_bar": False, "log_every_n_steps": 1},
    }
    lightning.Trainer(max_epochs=1, **options[kind]).fit(Module(), torch.utils.data.DataLoader(DATA, 2))


def huggingface():
    from transformers import Trainer, TrainingArguments

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = torch.nn.Linear(4, 1)

        def forward(self, x):
            return {"loss": loss_of(self.linear, x)}

    options = {"per_device_train_batch_size": 2, "num_train_epochs": 1, "logging_steps": 5}
    Trainer(Model(), TrainingArguments("out", save_strategy="no", **options), train_dataset=DATA).train()


if __name__ == "__main__":
    torch.set_num_threads(1)
    kind = sys.argv[1]
    {"plain": plain, "huggingface": huggingface}.get(kind, lambda: lightning(kind))()
    Path("truth.json").write_text(json.dumps(ENDS))
