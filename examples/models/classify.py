"""Names what a picture shows. Usage: classify.py FOLDER PICTURE

FOLDER holds microsoft/resnet-50, as optimum exports it.
"""

import json
import sys
from pathlib import Path

import numpy as np
import weft
from PIL import Image, ImageOps

MEAN, DEVIATION = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)


def classify(folder: Path, picture: Image.Image) -> list[tuple[float, str]]:
    """The five likeliest labels, with their probabilities."""
    square = ImageOps.fit(picture.convert("RGB"), (256, 256)).crop((16, 16, 240, 240))
    pixels = (np.asarray(square, np.float32) / 255 - MEAN) / DEVIATION
    session = weft.InferenceSession(folder / "model.onnx")
    (logits,) = session.run(None, {"pixel_values": pixels.transpose(2, 0, 1)[None]})
    odds = np.exp(logits[0] - logits.max())
    labels = json.loads((folder / "config.json").read_text())["id2label"]
    return [(odds[i] / odds.sum(), labels[str(i)]) for i in np.argsort(-odds)[:5]]


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for probability, label in classify(Path(sys.argv[1]), Image.open(sys.argv[2])):
        print(f"{probability:4.0%} {label}")
