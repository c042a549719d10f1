"""Prints an answer as it is generated. Usage: generate.py FOLDER QUESTION

FOLDER holds HuggingFaceTB/SmolLM2-135M-Instruct, as optimum exports it.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import weft
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream


def answer(folder: Path, question: str, most_tokens: int = 256) -> Iterator[str]:
    session = weft.InferenceSession(folder / "model.onnx")
    state = session.new_state({"present.*": "past_key_values.*"})
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    text = tokenizer.encode(f"<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n").ids
    stream, cached = DecodeStream(), 0
    for _ in range(most_tokens):
        feed = {
            "input_ids": [text[cached:]],
            "attention_mask": np.ones((1, len(text)), np.int64),
            "position_ids": np.arange(cached, len(text))[None],
        }
        (logits,) = state.run(None, feed)
        cached = len(text)
        text.append(int(logits[0, -1].argmax()))
        if text[-1] == tokenizer.token_to_id("<|im_end|>"):
            return
        yield stream.step(tokenizer, text[-1]) or ""  # A character may take several tokens.


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for piece in answer(Path(sys.argv[1]), sys.argv[2]):
        print(piece, end="", flush=True)
    print()
