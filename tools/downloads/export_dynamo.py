"""Usage: export_dynamo.py FOLDER/NAME.onnx, where NAME is minilm, gpt2 or resnet18."""

import sys
from pathlib import Path

import torch
import transformers

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks"))

import export  # noqa: E402


def gpt2() -> export.Workload:
    model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=6, use_cache=False))
    ids = torch.randint(0, model.config.vocab_size, (2, 16))
    return export.encoder(model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)})


# The exporter freezes sizes of 1, so these have a batch of two.
WORKLOADS = {
    "gpt2": gpt2,
    "minilm": lambda: export.bert(
        16, 2, hidden_size=384, num_hidden_layers=6, intermediate_size=1536
    ),
    "resnet18": lambda: export.cnn("resnet18", batch=2),
}


def main(path: Path) -> None:
    torch.set_grad_enabled(False)
    torch.manual_seed(0)
    workload = WORKLOADS[path.stem]()
    inputs = tuple(workload.feed.values())
    shapes = torch.export.ShapesCollection()
    for tensor in inputs:
        shapes[tensor] = {
            axis: torch.export.Dim.DYNAMIC for axis in range(2 if tensor.ndim == 2 else 1)
        }
    torch.onnx.export(
        workload.model.eval(),
        inputs,
        path,
        input_names=list(workload.feed),
        dynamic_shapes=shapes.dynamic_shapes(workload.model, inputs),
        dynamo=True,
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
