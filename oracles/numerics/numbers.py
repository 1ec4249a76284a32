"""Values with their error bounds, and the choice between the exact and the bounded tier."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import expm1, inf, isfinite, log1p
from typing import NamedTuple

import numpy as np

from convfuzz.oracles.model import Alternatives, Array

_CHUNK = 2**13


class Format(NamedTuple):
    unit: float
    """The largest relative error of one rounding."""
    normal: float
    subnormal: float
    largest: float
    flushed: float
    """Hardware may read and write anything smaller as zero."""

    @property
    def is_narrow(self) -> bool:
        return self.unit > 2.0**-24


FORMATS = {
    "float64": Format(2.0**-53, 2.0**-1022, 2.0**-1074, 1.7976931348623157e308, 2.0**-1022),
    "float32": Format(2.0**-24, 2.0**-126, 2.0**-149, (2 - 2.0**-23) * 2.0**127, 2.0**-126),
    "float16": Format(2.0**-11, 2.0**-14, 2.0**-24, 65504.0, 2.0**-126),
    "bfloat16": Format(2.0**-8, 2.0**-126, 2.0**-133, (2 - 2.0**-7) * 2.0**127, 2.0**-126),
}


@dataclass(slots=True)
class Terms:
    """The terms that were summed into each element. A rewrite may scale them one by one, or add to them."""

    measure: Callable[[], Array]
    """Computes `mass`, which costs as much as the result and is not needed when `peak` proves exactness."""
    peak: float
    """No element's mass is larger."""
    grain: float
    """Every term is a multiple of this power of two; 0 if there is none."""
    steps: int = 0
    """Roundings in the accumulator's type."""
    stores: int = 0
    """Roundings to a type narrower than float32."""
    inherited: Array | None = None
    """Error that the operands brought with them."""
    underflow: Array | float = 0.0
    """Absolute error of earlier nodes, if they are not exact."""
    weight: float = 0.0
    """The largest weight or bias that a rewrite may scale."""
    reach: float = 0.0
    """The largest sum of the magnitudes that those weights multiply; 0 if there are no weights."""
    headroom: float = inf
    """Scaled by an integer larger than this, the weights no longer fit the TF32 in which they are multiplied."""
    _mass: Array | None = None

    @property
    def mass(self) -> Array:
        """The sum of the finite terms' magnitudes."""
        if self._mass is None:
            self._mass = self.measure()
        return self._mass

    def floor(self, form: Format) -> Array | float:
        return self.underflow + max(self.stores, 1) * (self.steps * form.flushed + form.subnormal)


class Numbers(NamedTuple):
    """A tensor's true values. A backend may be off by `error`, where infinity leaves the element free."""

    values: Array
    error: Array | None = None
    terms: Terms | None = None
    step: float = 0.0
    """The largest scale, if the values were dequantised."""
    loss: Callable[[], Array] | None = None
    """Computes by how much each element typically changes if a kernel loses one tap or one channel."""
    groups: int = 1
    """A lost channel changes only one of this many equal slices of axis 1."""
    alternatives: Alternatives | None = None
    """They narrow `error` if this is a result of the case. A later node goes by `error` alone."""

    def moved(self, move: Callable[[Array], Array]) -> "Numbers":
        return Numbers(move(self.values), None if self.error is None else move(self.error), None, self.step)

    def freed(self, where: Array) -> "Numbers":
        if not where.any():
            return self
        error = np.where(where, np.inf, 0.0 if self.error is None else self.error)
        narrowed = self.alternatives and self.alternatives._replace(where=self.alternatives.where & ~where)
        return self._replace(error=np.broadcast_to(error, self.values.shape), alternatives=narrowed)

    def one_of(self, reason: str, where: Array, *values: Array | float) -> "Numbers":
        """The elements `where` may have any of these values, give or take their present error, and no other."""
        shape = self.values.shape
        bound = np.broadcast_to(0.0 if self.error is None else self.error, shape)
        where = np.broadcast_to(where, shape) & ~np.isinf(bound)
        if not where.any():
            return self
        stacked = np.stack([np.broadcast_to(np.asarray(each, np.float64), shape) for each in values])
        return self.freed(where)._replace(alternatives=Alternatives(reason, where, stacked, bound))


def joined(parts: Sequence[Numbers], axis: int) -> Numbers:
    is_alike = len({part.values.dtype for part in parts}) == 1
    values = np.concatenate([part.values if is_alike else part.values.astype(np.float64) for part in parts], axis)
    if all(part.error is None for part in parts):
        return Numbers(values)
    errors = [np.zeros(part.values.shape) if part.error is None else part.error for part in parts]
    return Numbers(values, np.concatenate(errors, axis))


class Profile(NamedTuple):
    """An operand in float64, with what the bounds need to know of it."""

    values: Array
    sizes: Array
    """Magnitudes, with 0 for NaN and the infinities."""
    peak: float
    grain: float
    finite: bool
    error: Array | None


def profile(numbers: Numbers, form: Format) -> Profile:
    values = numbers.values.astype(np.float64, copy=False)
    sizes = np.abs(values)
    peak = largest(sizes)
    finite = isfinite(peak)
    if not finite:
        sizes = np.where(np.isfinite(sizes), sizes, 0.0)
        peak = largest(sizes)
    grain = _grain(sizes)
    error = numbers.error
    if grain < form.flushed and (lost := np.where(sizes < form.flushed, sizes, 0.0)).any():
        error = lost if error is None else error + lost
    return Profile(values, sizes, peak, grain if grain >= form.normal else 0.0, finite, error)


def subnormal_sizes(values: Array, dtype: str | None) -> Array | None:
    """The magnitudes of the elements that hardware may read as zero, and 0 for the others. None if there are none."""
    if dtype not in FORMATS:
        return None
    sizes = np.abs(values.astype(np.float64, copy=False))
    sizes = np.where(sizes < FORMATS[dtype].flushed, sizes, 0.0)
    return sizes if sizes.any() else None


def largest(sizes: Array) -> float:
    """NaN if there is one. On small arrays `argmax` takes a third of the time of `max`."""
    return sizes.item(sizes.argmax()) if sizes.size else 0.0


def is_whole(values: Array) -> bool:
    if values.size <= _CHUNK:
        return np.rint(values).tobytes() == values.tobytes()
    return all((np.rint(chunk) == chunk).all() for chunk in _chunks(values))


def _chunks(values: Array) -> Iterator[Array]:
    """Fresh memory for a large temporary array costs more than the arithmetic on it."""
    flat = values.ravel()
    return (flat[start : start + _CHUNK] for start in range(0, flat.size, _CHUNK))


def _grain(sizes: Array) -> float:
    if is_whole(sizes):
        return 1.0
    grain = inf
    for chunk in _chunks(sizes):
        # Above 1, dividing by the grain could round a tiny value to 0.
        if (grain > 1 or not is_whole(chunk / grain)) and chunk.any():
            grain = min(grain, _lowest_digit(chunk))
    return grain


def _lowest_digit(sizes: Array) -> float:
    fractions, exponents = np.frexp(sizes[sizes > 0])
    digits = (fractions * 2.0**53).astype(np.int64)
    return float(np.ldexp((digits & -digits).astype(np.float64), exponents - 53).min())


def is_exact(values: Array, terms: Terms, form: Format) -> bool:
    """Whether every partial sum, in any order, is a number of the type."""
    limit = _exact_limit(terms, form)
    return limit > 0 and (terms.peak <= limit or largest(_extreme_sums(values, terms)) <= limit)


def _exact_limit(terms: Terms, form: Format) -> float:
    """No sum of these terms rounds up to this magnitude. 0 if any may."""
    if terms.inherited is not None or terms.grain < form.normal:
        return 0.0
    limit = min(terms.grain / form.unit, form.largest)
    # In float64 the mass itself was rounded, and may have come down to the limit from above.
    return limit / 2 if form is FORMATS["float64"] else limit


def _extreme_sums(values: Array, terms: Terms) -> Array:
    """The largest magnitude of a partial sum: that of all the positive terms, or of all the negative ones."""
    extremes: Array = terms.mass / 2 + np.fmin(np.abs(values), terms.mass) / 2
    return extremes


def settle(values: Array, terms: Terms, form: Format) -> Numbers:
    """Give sums their tier. An element that may overflow on the way is free."""
    if is_exact(values, terms, form):
        return Numbers(values, None, terms)
    stores = terms.stores if form.is_narrow else 0
    if form is FORMATS["float64"]:
        exponent = 2 * terms.steps * form.unit  # The reference rounds as often as the backend.
    else:
        exponent = terms.steps * 2.0**-24 + max(stores - 1, 0) * log1p(form.unit)
    growth = expm1(min(exponent, 700.0))
    error = growth * terms.mass
    if terms.inherited is not None:
        error = error + (1 + growth) * terms.inherited
    if stores:
        # The last store rounds the result, in which the terms have already cancelled.
        error = error + form.unit * (np.fmin(np.abs(values), terms.mass) + error)
    error = error + terms.floor(form)
    error = np.where(terms.mass + error <= form.largest, error, np.inf)
    if limit := _exact_limit(terms, form):
        error = np.where(_extreme_sums(values, terms) <= limit, 0.0, error)
    return Numbers(values, error if error.shape == values.shape else np.broadcast_to(error, values.shape), terms)


def unless_wrapped(values: Array, real: Array) -> Numbers | None:
    """Integer results, free where they overflowed. `real` is the same computation in float64."""
    wide = values.dtype.itemsize == 8
    wrapped = np.abs(real - values) > (2.0**62 if wide else 0.5)
    # A bound turns the values into float64, which cannot hold the other elements of a 64-bit result.
    return None if wide and wrapped.any() else Numbers(values).freed(wrapped)
