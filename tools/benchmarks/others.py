#!/usr/bin/env python3
"""Usage: others.py OUT_DIR [NAME ...]

Exports ten architectures that Weft was not tuned on, at batch 1 and at batch 8 with an odd size.
"""

from collections.abc import Callable
from functools import partial

import torch
import transformers
from export import Workload, cnn, encoder, main
from torch import nn


def image(architecture: str, batch: int) -> Workload:
    return cnn(architecture, batch, 224 if batch == 1 else 131)


def text(make: Callable[[], nn.Module], batch: int) -> Workload:
    mask = torch.ones(batch, 64 if batch == 1 else 27, dtype=torch.int64)
    mask[-1, -3:] = 0
    feed = {"input_ids": torch.randint(1000, 30000, mask.shape), "attention_mask": mask}
    workload = encoder(make(), feed)
    workload.dynamic_axes = {name: {0: "batch", 1: "sequence"} for name in [*feed, "output"]}
    return workload


def vit_tiny(batch: int) -> Workload:
    size = 224 if batch == 1 else 112
    config = transformers.ViTConfig(
        hidden_size=192, num_attention_heads=3, intermediate_size=768, image_size=size
    )
    model = transformers.ViTForImageClassification(config)
    return encoder(model, {"pixel_values": torch.randn(batch, 3, size, size)})


def gru(batch: int) -> Workload:
    model = nn.GRU(80, 192, 2, batch_first=True, bidirectional=True)
    return encoder(model, {"input": torch.randn(batch, 77, 80)})


IMAGE_MODELS = ["efficientnet_v2_s", "googlenet", "mnasnet1_0", "regnet_x_800mf", "resnet34"]
ARCHITECTURES: dict[str, Callable[[int], Workload]] = {
    **{name: partial(image, name) for name in IMAGE_MODELS},
    "distilbert": partial(
        text, lambda: transformers.DistilBertModel(transformers.DistilBertConfig())
    ),
    "electra_small": partial(text, lambda: transformers.ElectraModel(transformers.ElectraConfig())),
    "t5_encoder": partial(text, lambda: transformers.T5EncoderModel(transformers.T5Config())),
    "vit_tiny": vit_tiny,
    "gru": gru,
}

if __name__ == "__main__":
    main({f"{k}_b{n}": partial(make, n) for k, make in ARCHITECTURES.items() for n in (1, 8)})
