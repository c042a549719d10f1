"""Runs the example on a local Ray cluster. docs/python.md has the command."""

import sys

import embed
import numpy as np
import onnx
import pyarrow as pa
import pyarrow.parquet as pq
import ray
import weft
from tokenizers import Tokenizer, models, pre_tokenizers

WORDS = ["[PAD]", "warp", "weft", "loom"]
TABLE = np.random.default_rng(0).normal(size=(len(WORDS), 8)).astype(np.float32)


def write_encoder(folder):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
        encoder (int64[batch, tokens] input_ids) => (float[batch, tokens, 8] states) {
          rows = Gather(table, input_ids)
          states = Tanh(rows)
        }""")
    model.graph.initializer.append(onnx.numpy_helper.from_array(TABLE, "table"))
    onnx.save(model, folder / "encoder.onnx")
    tokenizer = Tokenizer(models.WordLevel({word: i for i, word in enumerate(WORDS)}, "[PAD]"))
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    tokenizer.save(str(folder / "tokenizer.json"))


def test_embeds_every_row_and_ships_sessions(tmp_path, monkeypatch):
    write_encoder(tmp_path)
    random = np.random.default_rng(1)
    texts = [" ".join(random.choice(WORDS[1:], 1 + i % 7)) for i in range(200)]
    pq.write_table(pa.table({"text": texts}), tmp_path / "in.parquet")
    paths = [str(tmp_path / n) for n in ["encoder.onnx", "tokenizer.json", "in.parquet", "out"]]
    monkeypatch.setattr(sys, "argv", ["embed.py", *paths, "--workers=2"])
    ray.cloudpickle.register_pickle_by_value(embed)  # As if it were __main__.

    with ray.init(address="local", num_cpus=4, include_dashboard=False):
        embed.main()
        call = ray.remote(lambda session: session.run(None, {"input_ids": [[2]]})[0])
        states = ray.get(call.remote(weft.InferenceSession(paths[0])))

    np.testing.assert_allclose(states[0, 0], np.tanh(TABLE[2]), atol=1e-6)
    rows = pq.read_table(paths[3]).to_pylist()
    assert sorted(row["text"] for row in rows) == sorted(texts)
    for row in rows:
        total = np.tanh(TABLE[[WORDS.index(word) for word in row["text"].split()]]).sum(axis=0)
        np.testing.assert_allclose(row["embedding"], total / np.linalg.norm(total), atol=1e-6)
