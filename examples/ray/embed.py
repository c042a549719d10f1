"""Adds an embedding to each text of a Parquet data set, on as many machines as Ray has.

The driver compiles the model once, for several generations of processors. Each worker loads the
executable from Ray's object store, so the workers need no shared folder for it and compile nothing.
"""

import argparse
import subprocess
from pathlib import Path

import numpy as np
import ray
import weft
from tokenizers import Tokenizer

Batch = dict[str, np.ndarray]


class Embedder:
    """Averages the last hidden states of an encoder such as all-MiniLM-L6-v2."""

    def __init__(self, executable: ray.ObjectRef, tokenizer: Tokenizer, threads: int) -> None:
        options = weft.SessionOptions(intra_op_num_threads=threads)
        self.session = weft.InferenceSession(ray.get(executable), options)
        self.tokenizer = tokenizer

    def __call__(self, batch: Batch) -> Batch:
        encodings = self.tokenizer.encode_batch(batch["text"].tolist())
        features = {
            "input_ids": np.array([e.ids for e in encodings], np.int64),
            "attention_mask": np.array([e.attention_mask for e in encodings], np.int64),
            "token_type_ids": np.array([e.type_ids for e in encodings], np.int64),
        }
        feed = {port.name: features[port.name] for port in self.session.get_inputs()}
        states = self.session.run(None, feed)[0]
        sums = (states * features["attention_mask"][..., None].astype(states.dtype)).sum(axis=1)
        return batch | {"embedding": sums / np.linalg.norm(sums, axis=1, keepdims=True)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="an ONNX text encoder")
    parser.add_argument("tokenizer", help="its tokenizer.json")
    parser.add_argument("source", help="Parquet files with a column 'text'")
    parser.add_argument("destination", help="a folder for Parquet files")
    parser.add_argument("--cpu", default="x86-64-v2,x86-64-v3,x86-64-v4", help="as weft-compile's")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1, help="for each worker")
    parser.add_argument("--max-tokens", type=int, default=256)
    flags = parser.parse_args()

    tokenizer = Tokenizer.from_str(Path(flags.tokenizer).read_text())
    tokenizer.enable_padding()
    tokenizer.enable_truncation(flags.max_tokens)
    compiler = ["weft-compile", flags.model, f"--cpu={flags.cpu}", "-o", "-"]
    executable = ray.put(subprocess.check_output(compiler))
    ray.data.read_parquet(flags.source).map_batches(
        Embedder,
        fn_constructor_args=(executable, tokenizer, flags.threads),
        compute=ray.data.ActorPoolStrategy(size=flags.workers),
        num_cpus=flags.threads,
        batch_size=32,
    ).write_parquet(flags.destination)


if __name__ == "__main__":
    main()
