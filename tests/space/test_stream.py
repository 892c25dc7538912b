"""Stored tunings are replayed, so these streams may never change."""

from collections import Counter

from cluster_tune.space import Parameter, Random, Space


def test_the_stream_is_pinned():
    rng = Random(1, "clois", 0)
    drawn = [
        rng.uniform(),
        rng.seed(),
        rng.below(10),
        rng.choice("abcdef"),
        rng.sample(range(100), 3),
    ]
    assert drawn == [0.27426182688742695, 1985222602, 6, "f", [87, 16, 68]]


def test_sampling_is_pinned():
    x = Parameter("x", "real", low=0, high=1)
    n = Parameter("n", "integer", low=1, high=1000, log=True)
    assert Space([x, n, Parameter("c", "categorical", ("a", "b"))]).sample(Random(7)) == (
        0.7124,
        396,
        "b",
    )


def test_every_order_is_as_likely():
    rng = Random("orders")
    counts = Counter("".join(rng.shuffled("abc")) for _ in range(6000))
    assert len(counts) == 6
    assert all(900 < count < 1100 for count in counts.values())


def test_a_sample_of_billions_is_lazy():
    assert len(set(Random(1).sample(range(10**15), 5))) == 5
