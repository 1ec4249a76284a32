"""The references agree with their definitions and with each other."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from small_cases import exact, free, ints, line, of, ones, ramp, result, single, then

from convfuzz.oracles import Tensor, Unspecified, judge
from convfuzz.oracles.model.case import gradient_name, rerun_name


class Draw:
    """A small valid window, and integer data to slide it over."""

    def __init__(self, seed, rank):
        self.random = np.random.default_rng(seed)
        self.kernel, strides, dilations, begin, end = (self.sizes(low, 3, rank) for low in (1, 1, 1, 0, 0))
        spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, dilations, strict=True)]
        self.image = tuple(
            max(span - b - e, 1) + more
            for span, b, e, more in zip(spans, begin, end, self.sizes(0, 3, rank), strict=True)
        )
        self.attrs = {"strides": strides, "dilations": dilations, "pads": begin + end}
        self.unused = tuple(
            (n + b + e - span) % s for n, b, e, span, s in zip(self.image, begin, end, spans, strides, strict=True)
        )

    def sizes(self, low, high, count):
        return tuple(self.random.integers(low, high + 1, count).tolist())

    def data(self, *shape):
        return of(self.random.integers(-9, 10, shape), "float64")

    def windows(self, x, fill):
        """[N, C, windows..., taps], by building the padded input."""
        rank, (strides, dilations, pads) = len(self.kernel), self.attrs.values()
        padded = np.pad(x, [(0, 0), (0, 0), *zip(pads[:rank], pads[rank:], strict=True)], constant_values=fill)
        spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, dilations, strict=True)]
        view = np.lib.stride_tricks.sliding_window_view(padded, spans, range(2, 2 + rank))
        view = view[(..., *[slice(None, None, step) for step in strides + dilations])]
        return view.reshape(*view.shape[: 2 + rank], -1)


def draws(ranks=(1, 2, 3)):
    return st.builds(Draw, st.integers(0, 2**16), st.sampled_from(ranks))


@given(draws())
def test_conv_is_the_sum_over_padded_windows(draw):
    x, w, bias = draw.data(2, 4, *draw.image), draw.data(6, 2, *draw.kernel), draw.data(6)
    y, windows = exact(single("Conv", x, w, bias, group=2, **draw.attrs)), draw.windows(x, 0)
    for m in range(6):
        channels = windows[:, m // 3 * 2 :][:, :2]
        np.testing.assert_array_equal(y[:, m], np.einsum("nc...k,ck->n...", channels, w[m].reshape(2, -1)) + bias[m])


@given(draws(ranks=(2,)))
def test_conv_is_im2col_and_a_matrix_product(draw):
    x, w = draw.data(2, 3, *draw.image), draw.data(4, 3, *draw.kernel)
    columns = exact(single("Im2Col", x, kernel_shape=draw.kernel, **draw.attrs))
    np.testing.assert_array_equal(
        exact(single("Conv", x, w, **draw.attrs)).reshape(2, 4, -1), w.reshape(4, -1) @ columns
    )


@given(draws())
def test_conv_transpose_is_the_adjoint_of_conv(draw):
    x, w = draw.data(2, 4, *draw.image), draw.data(6, 2, *draw.kernel)
    y = exact(single("Conv", x, w, group=2, **draw.attrs))
    dy = draw.data(*y.shape)
    back = exact(single("ConvTranspose", dy, w, group=2, output_padding=draw.unused, **draw.attrs))
    assert np.vdot(y, dy) == np.vdot(x, back)


@given(draws(ranks=(2, 3)), st.sampled_from(["float64", "int64"]))
def test_col2im_is_the_adjoint_of_taking_windows(draw, dtype):
    x = draw.data(2, 3, *draw.image)
    columns = np.moveaxis(draw.windows(x, 0), -1, 2).reshape(2, 3 * np.prod(draw.kernel), -1)
    other = of(draw.data(*columns.shape), dtype)
    back = exact(single("Col2Im", other, ints(*draw.image), ints(*draw.kernel), **draw.attrs))
    assert np.vdot(columns, other) == np.vdot(x, back)


def test_torch_s_forms_take_an_input_without_a_batch_axis():
    columns = exact(single("Im2Col", ramp(1, 2, 3), kernel_shape=(2, 2)))
    assert columns.tolist() == [[1, 2], [2, 3], [4, 5], [5, 6]]
    assert exact(single("Col2Im", columns, ints(2, 3), ints(2, 2), domain="torch")).tolist() == [
        [[1, 4, 3], [4, 10, 6]]
    ]


@given(draws())
def test_pools_reduce_the_real_elements_of_each_window(draw):
    x = draw.data(2, 2, *draw.image)
    windows, attrs = draw.windows(x, np.nan), {"kernel_shape": draw.kernel, **draw.attrs}
    if np.isnan(windows).all(axis=-1).any():
        assert isinstance(judge(single("MaxPool", x, **attrs)), Unspecified)
        return
    np.testing.assert_array_equal(exact(single("MaxPool", x, **attrs)), np.nanmax(windows, -1))
    np.testing.assert_allclose(result(single("AveragePool", x, **attrs)).values, np.nanmean(windows, -1))
    with_pads = result(single("AveragePool", x, count_include_pad=1, **attrs))
    np.testing.assert_allclose(with_pads.values, np.nan_to_num(windows).mean(-1))


def test_indices_count_through_channels_and_ties_are_free():
    x = of([[[[1, 9, 2], [3, 4, 2]], [[5, 5, 0], [0, 0, 7]]]])
    rows, columns = (
        result(single("MaxPool", x, kernel_shape=(2, 2), storage_order=order, outputs=("y", "i")), "i")
        for order in (0, 1)
    )
    assert free(rows) == free(columns) == [False, False, True, False]
    assert rows.values.ravel()[[0, 1, 3]].tolist() == [1, 1, 11]
    assert columns.values.ravel()[[0, 1, 3]].tolist() == [2, 2, 11]


def test_column_major_indices_are_right_in_a_large_batch():
    x = of(np.eye(6)[np.arange(10_000) % 6].reshape(-1, 1, 2, 3))
    indices = result(single("MaxPool", x, kernel_shape=(2, 3), storage_order=1, outputs=("y", "i")), "i")
    assert indices.values.ravel().tolist() == [6 * sample + (0, 2, 4, 1, 3, 5)[sample % 6] for sample in range(10_000)]


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_is_numpy_s_on_the_cropped_input(mode):
    x = ramp(5, 2)
    for begin, end in product(range(-1, 4), repeat=2):
        cropped = x[max(-begin, 0) : 5 + min(end, 0)]
        answer = np.pad(cropped, [(max(begin, 0), max(end, 0)), (1, 0)], mode)
        np.testing.assert_array_equal(exact(single("Pad", x, ints(begin, 1, end, 0), mode=mode)), answer)


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_block_operators_undo_each_other(mode):
    x, attrs = ramp(2, 18, 2, 3), {"blocksize": 3, "mode": mode}
    np.testing.assert_array_equal(exact(then(single("DepthToSpace", x, opset=28, **attrs), "SpaceToDepth", **attrs)), x)


def linear_cases(draw):
    x, w, rank = draw.data(2, 2, *draw.image), draw.data(2, 1, *draw.kernel), len(draw.image)
    pads = ints(0, 0, *draw.sizes(0, 2, rank), 0, -1, *draw.sizes(0, 2, rank))
    yield single("Conv", x, w, draw.data(2), group=2, **draw.attrs)
    yield single(
        "ConvTranspose", x, draw.data(2, 3, *draw.kernel), draw.data(6), group=2, strides=draw.attrs["strides"]
    )
    for mode in ("constant", "edge", "wrap"):
        yield single("Pad", x, pads, mode=mode)
    yield then(single("Pad", x, pads, mode="edge"), "Conv", w, **draw.attrs)
    yield single("AveragePool", x, kernel_shape=draw.kernel, auto_pad="SAME_UPPER")
    yield then(single("DepthToSpace", draw.data(2, 8, 2, 3), blocksize=2), "Flatten")
    if rank == 2:
        unfold = single("Im2Col", x, kernel_shape=draw.kernel, **draw.attrs)
        yield unfold
        yield single("Col2Im", exact(unfold), ints(*draw.image), ints(*draw.kernel), **draw.attrs)


@given(draws())
def test_gradients_are_the_adjoints(draw):
    for case in linear_cases(draw):
        y, upstream = result(case).values, draw.data(7)
        outputs = judge(replace(case, upstream=Tensor(upstream))).outputs
        for name, tensor in case.tensors.items():
            if tensor.dtype == "float64":
                step = draw.data(*tensor.shape)
                moved = result(replace(case, tensors={**case.tensors, name: Tensor(tensor.data + step)})).values
                gradient = outputs[gradient_name(name)].values
                assert gradient.shape == tensor.shape
                assert np.vdot(gradient, step) == pytest.approx(
                    np.vdot(moved - y, np.resize(upstream, y.shape)), abs=1e-8
                )


def test_max_pool_s_gradient_is_free_only_at_ties():
    case = replace(single("MaxPool", line(1, 5, 2, 2, 0), kernel_shape=(2,)), upstream=Tensor(of([1, 10, 100, 1000])))
    gradient = result(case, gradient_name("i0"))
    assert free(gradient) == [False, False, True, True, False]
    assert gradient.values.ravel()[[0, 1, 4]].tolist() == [0, 11, 0]


def test_an_empty_batch_gives_the_weights_a_zero_gradient():
    case = replace(single("Conv", ones(0, 1, 3), line(1, 2)), upstream=Tensor(ones(3)))
    assert exact(case, gradient_name("i1")).tolist() == [[[0, 0]]]


def test_a_second_run_has_its_own_outputs():
    case = replace(single("Conv", line(1, 2), line(3)), rerun={"i0": Tensor(line(1, 2, 3))})
    assert exact(case).tolist() == [[[3, 6]]]
    assert exact(case, rerun_name("y")).tolist() == [[[3, 6, 9]]]


@pytest.mark.parametrize(
    ("case", "shape"),
    [
        (single("WeightsReshape", ones(5, 2, 3, 4)), (24, 5)),
        (single("WeightsReshape", ones(5, 2, 3, 4), ones(5)), (25, 5)),
        (single("ConvertFullyConnectedWeights", ones(6, 2)), (6, 2)),
        (single("BatchToSpace", ones(8, 3, 1, 2), blocksize=2), (2, 3, 2, 4)),
        (single("ElementwiseUnary", ones(3, 2)), (3, 2)),
    ],
)
def test_vendor_operators_have_a_shape_and_no_values(case, shape):
    expected = result(case)
    assert (expected.shape, expected.values) == (shape, None)
