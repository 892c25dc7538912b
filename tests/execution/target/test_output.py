import random
import re

import pytest

from cluster_tune.execution.supervisor import output


def found(search, text, block=2**16):
    stream, data = output.Output([search]), text.encode()
    for start in range(0, len(data), block):
        stream.feed(data[start : start + block])
    stream.search()
    return stream.answer()


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("best 3\nbest -2.5e-3\n", "-2.5e-3"),
        ("cost: 12.\r\n", "12."),
        ("run-5", "5"),
        ("cost 8 on x86", "8"),
        ("\x1b[32m42\x1b[0m", "42"),
        ("step 5 cost nan", "nan"),
        ("step 5 cost -inf", "-inf"),
        ("7 information", "7"),
        ("9" + " no digits\n" * 300_000, "9"),
        ("9" + " no digits\n" * 100 + "on x86", "9"),
        ("1 " * 900_000 + "1,234.5", "1,234.5"),
        ("none", None),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_last_number(text, number):
    assert found(output.LastNumber(), text) == number


@pytest.mark.parametrize("seed", range(30))
def test_streaming_finds_what_one_search_would(seed, monkeypatch):
    monkeypatch.setattr(output, "_BLOCK", 256)
    monkeypatch.setattr(output, "_OVERLAP", 32)
    rng = random.Random(seed)
    pieces = ["cost ", "\ncost ", "\n", "é" * 40 + " ", " "]
    text = "".join(rng.choice([*pieces, f"{rng.randrange(10**9)} "]) for _ in range(400))
    block, costs = rng.randrange(1, 99), re.findall(r"^cost (\d+)", text, re.MULTILINE)
    assert found(output.Finder(r"^cost (\d+)"), text, block) == (costs[-1] if costs else None)
    numbers = re.findall(r"\b\d+", text)
    assert found(output.LastNumber(), text, block) == numbers[-1]
    assert found(output.Finder(r"\b\d+", first=True), text, block) == numbers[0]
