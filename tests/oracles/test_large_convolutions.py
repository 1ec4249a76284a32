"""Large convolutions are computed in tiles, and must equal the table of taps that the small ones use."""

from random import Random

import numpy as np
import pytest

from convfuzz.oracles import Case, Node, Tensor, judge
from convfuzz.oracles.families.convolution import Convolution
from convfuzz.oracles.numerics import FORMATS, Axis, Numbers, profile, tiles


def any_convolution(rng):
    axes = []
    for _ in range(rng.choice((1, 2, 2, 3))):
        kernel, stride, dilation, windows = (rng.randint(1, most) for most in (4, 4, 3, 6))
        # A transposed convolution's image may reach beyond its windows at either end.
        axes.append(Axis(rng.randint(1, 14), kernel, stride, dilation, rng.randint(-2, 6), 0, windows))
    group = rng.choice((1, 1, 2, 5))
    w = (group * rng.randint(1, 4), rng.randint(1, 3), *(axis.kernel for axis in axes))
    return rng.randint(1, 5), w, group, tuple(axes)


def contractions(conv, image, features, w):
    with np.errstate(all="ignore"):
        return conv.features(image, w), conv.image(features, w), conv.weights(features, image)


@pytest.mark.parametrize("values", ["small integers", "large integers", "fractions", "infinite"])
def test_tiles_equal_the_table_of_taps(values, monkeypatch):
    monkeypatch.setattr(tiles, "_LEAST_WINDOWS", 2)
    monkeypatch.setattr(tiles, "_WORTH_NARROWING", 0)
    rng, noise = Random(values), np.random.default_rng(0)
    for _ in range(120):
        monkeypatch.setattr(tiles, "_TILE", rng.choice((1, 100, 1000, 10_000)))
        sizes = any_convolution(rng)
        table = Convolution(*sizes)
        table.tiles = None
        peak = 5000 if values == "large integers" else 9
        shapes = table.image_shape, table.feature_shape, table.w
        operands = [noise.integers(-peak, peak, shape).astype(np.float64) for shape in shapes]
        odd = {"fractions": 2.0**-30, "infinite": np.inf}.get(values, 0)
        rng.choice(operands).flat[-1] += odd
        for tiled, due in zip(
            contractions(tiles.Tiles(*sizes), *operands), contractions(table, *operands), strict=True
        ):
            np.testing.assert_array_equal(tiled, due, strict=True)


def test_a_layer_whose_columns_would_not_fit_is_still_computed():
    x, w = np.ones((1, 16, 256, 256), np.float32), np.ones((1, 16, 7, 7), np.float32)
    case = Case((Node("Conv", ("x", "w"), attrs={"pads": (3,) * 4}),), {"x": Tensor(x), "w": Tensor(w)}, 17)
    y = judge(case).outputs["y"]
    taps = np.convolve(np.ones(256), np.ones(7), "same")
    assert y.bound is None
    np.testing.assert_array_equal(y.values[0, 0], 16 * np.outer(taps, taps))


@pytest.mark.parametrize("place", [0, 20_000, -1])
def test_one_fine_value_sets_the_grain_of_a_large_tensor(place):
    values = np.full(50_000, 1.5)
    values[10_000:30_000] = 0
    values[place] = 3 * 2.0**-40
    assert profile(Numbers(values), FORMATS["float64"]).grain == 2.0**-40
