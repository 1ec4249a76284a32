"""Correct kernels, as an author would write them in NumPy. The tests of `fn:` plant their faults in this text."""

import itertools

import numpy as np


def _count(size, kernel, stride, padding, dilation=1, ceil_mode=False):
    room = size + 2 * padding - dilation * (kernel - 1) - 1
    count = (-(-room // stride) if ceil_mode else room // stride) + 1
    return count - (ceil_mode and (count - 1) * stride >= size + padding)


def _taps(kernel, stride, dilation, counts):
    """For each tap, its place in the kernel, and the elements of the padded input that it reads."""
    for tap in itertools.product(*map(range, kernel)):
        axes = zip(tap, stride, dilation, counts, strict=True)
        yield tap, (..., *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, s, d, n in axes))


def _padded(x, padding, fill=0, spare=(0, 0, 0)):
    return np.pad(x, [(0, 0), (0, 0), *((p, p + more) for p, more in zip(padding, spare))], constant_values=fill)  # noqa: B905


def conv2d(x, weight, bias, stride, padding, dilation, groups):
    counts = list(map(_count, x.shape[2:], weight.shape[2:], stride, padding, dilation))
    image = _padded(x, padding)
    image = image.reshape(len(x), groups, -1, *image.shape[2:])
    filters = weight.reshape(groups, -1, *weight.shape[1:])
    y = np.zeros((len(x), groups, filters.shape[1], *counts), np.result_type(x.dtype, np.float32))
    for tap, read in _taps(weight.shape[2:], stride, dilation, counts):
        y += np.einsum("ngc...,goc->ngo...", image[read].astype(y.dtype), filters[(..., *tap)].astype(y.dtype))
    y = y.reshape(len(x), -1, *counts)
    if bias is not None:
        y += bias.reshape(-1, *[1] * len(counts))
    return y.astype(x.dtype)


def conv_transpose2d(x, weight, bias, stride, padding, output_padding, groups, dilation):
    axes = zip(x.shape[2:], weight.shape[2:], stride, dilation, output_padding, strict=True)
    full = [(n - 1) * s + (k - 1) * d + 1 + extra for n, k, s, d, extra in axes]
    image, filters = x.reshape(len(x), groups, -1, *x.shape[2:]), weight.reshape(groups, -1, *weight.shape[1:])
    y = np.zeros((len(x), groups, weight.shape[1], *full), x.dtype)
    for tap, written in _taps(weight.shape[2:], stride, dilation, x.shape[2:]):
        y[written] += np.einsum("ngc...,gco->ngo...", image, filters[(..., *tap)])
    y = y.reshape(len(x), -1, *full)[(..., *(slice(p, n - p) for p, n in zip(padding, full, strict=True)))]
    return y if bias is None else y + bias.reshape(-1, *[1] * len(full))


def max_pool2d(x, kernel_size, stride, padding, dilation, ceil_mode):
    counts = [
        _count(*axis, ceil_mode) for axis in zip(x.shape[2:], kernel_size, stride, padding, dilation, strict=True)
    ]
    image = _padded(x, padding, -np.inf, stride)
    return np.max([image[read] for _, read in _taps(kernel_size, stride, dilation, counts)], axis=0)


def avg_pool2d(x, kernel_size, stride, padding, ceil_mode, count_include_pad):
    counts = [_count(*axis, 1, ceil_mode) for axis in zip(x.shape[2:], kernel_size, stride, padding, strict=True)]
    ones = _padded(np.ones_like(x[:1, :1]), padding, int(count_include_pad))
    images = _padded(x, padding, 0, stride), _padded(ones, [0] * len(counts), 0, stride)
    reads = [read for _, read in _taps(kernel_size, stride, [1] * len(counts), counts)]
    sums, divisors = (sum(image[read] for read in reads) for image in images)
    return sums / divisors


def pad(x, pad, mode, value):
    pairs = [(0, 0)] * (x.ndim - len(pad) // 2) + list(zip(pad[-2::-2], pad[::-2], strict=True))
    kept = x[tuple(slice(max(-a, 0), n - max(-b, 0)) for (a, b), n in zip(pairs, x.shape, strict=True))]
    if mode == "constant":
        return np.pad(kept, np.maximum(pairs, 0), constant_values=value)
    return np.pad(kept, np.maximum(pairs, 0), {"replicate": "edge", "circular": "wrap"}.get(mode, mode))


def unfold(x, kernel_size, dilation, padding, stride):
    counts = list(map(_count, x.shape[2:], kernel_size, stride, padding, dilation))
    image = _padded(x, padding)
    columns = np.stack([image[read] for _, read in _taps(kernel_size, stride, dilation, counts)], axis=2)
    return columns.reshape(len(x), -1, np.prod(counts))


def fold(x, output_size, kernel_size, dilation, padding, stride):
    counts = list(map(_count, output_size, kernel_size, stride, padding, dilation))
    columns = x.reshape(len(x), -1, *kernel_size, *counts)
    y = _padded(np.zeros((*columns.shape[:2], *output_size), x.dtype), padding)
    for tap, written in _taps(kernel_size, stride, dilation, counts):
        y[written] += columns[:, :, *tap]
    return y[(..., *(slice(p, p + n) for p, n in zip(padding, output_size, strict=True)))]


conv1d = conv3d = conv2d
conv_transpose1d = conv_transpose3d = conv_transpose2d
max_pool1d = max_pool3d = max_pool2d
avg_pool1d = avg_pool3d = avg_pool2d
