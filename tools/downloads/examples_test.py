"""The programs in examples/models, run as the manual says."""

import subprocess
import sys

import models
from PIL import Image, ImageDraw


def run(script, *arguments):
    path = models.HERE.parents[1] / "examples/models" / script
    return subprocess.check_output([sys.executable, path, *arguments], text=True)


def test_embed():
    sentences = ["A cat sleeps.", "Shares fell on Monday.", "The kitten is napping."]
    ranking = [line.split(" ", 1) for line in run("embed.py", *sentences).splitlines()]
    assert [sentence for _, sentence in ranking] == [sentences[i] for i in (0, 2, 1)]
    assert [float(likeness) > 0.5 for likeness, _ in ranking] == [True, True, False]


def test_classify(tmp_path):
    picture = Image.new("RGB", (400, 400), "tan")
    draw = ImageDraw.Draw(picture)
    draw.circle((200, 200), 160, fill="white", outline="black", width=10)
    for hour in range(1, 13):
        place = 200 - 125j * 1j ** (hour / 3) + 200j
        draw.text((place.real, place.imag), str(hour), "black", anchor="mm", font_size=34)
    draw.line([(140, 160), (200, 200), (285, 140)], "black", width=8)
    picture.save(tmp_path / "clock.png")
    folder = models.exported("microsoft/resnet-50").parent
    assert "clock" in run("classify.py", folder, tmp_path / "clock.png").splitlines()[0]


def test_generate():
    folder = models.exported("HuggingFaceTB/SmolLM2-135M-Instruct").parent
    assert "Paris" in run("generate.py", folder, "What is the capital of France?")
