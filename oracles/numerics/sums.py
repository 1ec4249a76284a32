"""Sums, products and sums of products, with bounds that also hold after an optimiser has merged them."""

from collections.abc import Callable

import numpy as np

from convfuzz.oracles.model import Arithmetic, Array

from .numbers import FORMATS, Format, Numbers, Profile, Terms, is_exact, largest, profile, settle
from .sensitivity import loss_of_a_part

_TF32_DIGITS = 11
_TF32_UNIT = 2.0**-10
"""The relative error of truncating to TF32. Rounding to it does no worse."""
_TF32_LARGEST = (2 - 2.0**-10) * 2.0**127
_LARGE_TILE_GAIN = 2**14
"""How much more error a Winograd tile of 13 points a side has than one of 8."""


def total(
    add_up: Callable[[Array], Array], x: Numbers, form: Format, *, count: int, stores: int, parts: int = 0
) -> Numbers:
    """`add_up` sums at most `count` elements of `x` into each of its own. A kernel may lose any, or one of `parts`."""
    a = profile(x, form)
    values = add_up(a.values)
    inherited = None if a.error is None else add_up(a.error)
    terms = Terms(lambda: add_up(a.sizes), count * a.peak, a.grain, count, stores, inherited)
    if form.is_narrow and stores > 2 and not is_exact(values, terms, form):
        terms.stores = min(stores, int(largest(add_up(_nonzero(a)))))
    return settle(values, terms, form)._replace(loss=lambda: loss_of_a_part(values, terms.mass, count, parts or count))


def products(
    contract: Callable[[Array, Array], Array],
    x: Numbers,
    w: Numbers,
    bias: Numbers | None,
    form: Format,
    *,
    count: int,
    stores: int,
    parts: int,
    arithmetic: Arithmetic,
    when_special: Callable[[], Array] | None = None,
) -> Numbers:
    """`contract` sums at most `count` products of `x` and `w` into each element, and `bias` broadcasts over them.

    The products fall into `parts`, of which a kernel may lose one. `when_special` gives the elements that are free if
    `w` holds NaN or an infinity.
    """
    tf32 = arithmetic.tf32 and form is FORMATS["float32"]
    read = _as_tf32 if tf32 else profile
    a, b = read(x, form), read(w, form)
    values = sums = contract(a.values, b.values)
    terms = Terms(lambda: contract(a.sizes, b.sizes), count * a.peak * b.peak, a.grain * b.grain, count + 1, stores)
    unbiased = terms
    terms.weight, terms.reach = b.peak, count * a.peak + 1
    terms.inherited = _inherited(contract, a, b)
    if tf32 and b.peak:
        terms.headroom = 2**_TF32_DIGITS * b.grain / b.peak
    if bias is not None:
        c = read(bias, form)  # It may be added as one more product, with 1.
        values = sums + c.values
        terms = _plus(terms, c, roundings=0)
    of_one_term = max(arithmetic.stores, 2)
    if form.is_narrow and stores > of_one_term and not is_exact(values, terms, form):
        terms.stores = min(stores, of_one_term + int(largest(contract(_nonzero(a), _nonzero(b)))) - 1)
    if arithmetic.transform or arithmetic.wide_transform:
        tiles = _tile_format(arithmetic, form)
        spread = _spread(contract, a, b, values, terms, tiles, large=arithmetic.large_tiles)
        result = _settle_tiles(values, terms, form, spread, sums_round=arithmetic.narrow and tiles.is_narrow)
    else:
        result = settle(values, terms, form)
    result = result._replace(loss=lambda: loss_of_a_part(sums, unbiased.mass, count * _density(a) * _density(b), parts))
    return result if b.finite or when_special is None else result.freed(when_special())


def _density(a: Profile) -> float:
    return np.count_nonzero(a.values) / max(a.values.size, 1)


def _nonzero(a: Profile) -> Array:
    """1 for each element that may make a sum round: adding a zero never does."""
    counts: Array = (a.values != 0 if a.error is None else (a.values != 0) | (a.error != 0)).astype(np.float64)
    return counts


def _as_tf32(numbers: Numbers, form: Format) -> Profile:
    """An operand that loses the digits beyond TF32's, if it has any."""
    a = profile(numbers, form)
    if a.error is None and a.peak <= min(2**_TF32_DIGITS * a.grain, _TF32_LARGEST):
        return a
    fractions, exponents = np.frexp(a.sizes)
    lost = np.ldexp(np.modf(fractions * 2**_TF32_DIGITS)[0], exponents - _TF32_DIGITS)
    if a.error is not None:
        lost = np.where(a.error == 0, lost, a.error + _TF32_UNIT * (a.sizes + a.error))
    lost = np.where(a.sizes > _TF32_LARGEST, np.inf, lost)
    return a._replace(error=lost) if lost.any() else a


def _tile_format(arithmetic: Arithmetic, form: Format) -> Format:
    if not arithmetic.transform:
        return FORMATS["float32"] if form.is_narrow else form
    return form._replace(unit=_TF32_UNIT) if arithmetic.tf32 and form is FORMATS["float32"] else form


def _spread(
    contract: Callable[[Array, Array], Array],
    a: Profile,
    b: Profile,
    values: Array,
    terms: Terms,
    tiles: Format,
    *,
    large: bool,
) -> float:
    """Winograd and FFT kernels mix a whole tile, so each element's error scales with the largest.

    The gains are those of simulated Winograd kernels. With narrow or large tiles there is no room for the worst case,
    in which all errors have one sign. There they add up as independent ones do, but for those of the result's own size.
    """
    if not (a.finite and b.finite):
        return np.inf
    product = a.peak * b.peak
    if tiles.is_narrow or large:
        norm = largest(contract(a.sizes**2, b.sizes**2)) ** 0.5
        amplitude = (160 * max(norm, product) + 16 * largest(np.abs(values))) * (_LARGE_TILE_GAIN if large else 1)
    else:
        amplitude = 256 * max(largest(terms.mass), product)
    if max(amplitude, 256 * a.peak, 256 * b.peak) > tiles.largest:
        return np.inf
    return tiles.unit * amplitude


def _settle_tiles(values: Array, terms: Terms, form: Format, spread: float, *, sums_round: bool) -> Numbers:
    """Exact data leaves only the transform's own error, unless the sums of its tiles round too."""
    exact = is_exact(values, terms, form)
    if exact:
        spread = max(spread, 0.49 * terms.grain)  # The result only has to round to the right multiple of the grain.
    error = np.full(values.shape, spread)
    terms.inherited = _sum(terms.inherited, error)
    return Numbers(values, error, terms) if exact and not sums_round else settle(values, terms, form)


def times(x: Numbers, factor: Numbers, form: Format, *, roundings: int = 1) -> Numbers:
    """`x * factor`, computed as written or with the factor folded into the weights that made `x`."""
    a, c = profile(x, form), profile(factor, form)
    old = x.terms or _single(a)
    inherited = None if old.inherited is None else old.inherited * np.abs(c.values)
    if c.error is not None:
        own = 0.0 if old.inherited is None else old.inherited
        inherited = _sum(inherited, (np.maximum(old.mass, np.abs(a.values)) + own) * c.error)
    headroom = old.headroom
    if headroom < np.inf and c.peak:
        headroom *= c.grain / c.peak
        if headroom < 1:
            inherited = _sum(inherited, _TF32_UNIT * old.mass * c.sizes)
    terms = Terms(
        lambda: old.mass * c.sizes,
        old.peak * c.peak,
        old.grain * c.grain if x.error is None else 0.0,
        old.steps + roundings,
        old.stores + roundings,
        inherited,
        old.floor(form) * c.sizes + old.reach * max(form.subnormal, form.flushed),
        old.weight * c.peak,
        old.reach,
        headroom,
    )
    result = _keep_free(settle(a.values * c.values, terms, form), x)
    if (loss := x.loss) is not None:
        result = result._replace(loss=lambda: loss() * c.sizes)
    if old.reach and not (a.finite and c.finite and terms.weight < form.largest):
        # A folded weight may become 0 or infinite, and then meet an infinity or a 0.
        return result.freed(np.isinf(a.values) | ~(old.weight * np.abs(c.values) < form.largest))
    return result


def plus(x: Numbers, addend: Numbers, form: Format) -> Numbers:
    """`x + addend`, computed as written or with the addend folded into the bias that made `x`."""
    a, c = profile(x, form), profile(addend, form)
    if x.terms and addend.terms and addend.terms.reach:
        terms = _joined(x.terms, addend.terms)
    else:
        terms = _plus(x.terms or _single(a), c, roundings=1)
    result = settle(a.values + c.values, terms, form)
    return _keep_free(_keep_free(result, x), addend)._replace(loss=x.loss)


def _joined(first: Terms, second: Terms) -> Terms:
    """A kernel may add the terms of either sum onto the other's result."""
    return Terms(
        lambda: first.mass + second.mass,
        first.peak + second.peak,
        min(first.grain, second.grain),
        first.steps + second.steps + 1,
        first.stores + second.stores + 1,
        _sum(first.inherited, second.inherited),
        first.underflow + second.underflow,
        first.weight + second.weight,
        first.reach + second.reach,
        min(first.headroom, second.headroom),
    )


def _plus(old: Terms, c: Profile, roundings: int) -> Terms:
    return Terms(
        lambda: old.mass + c.sizes,
        old.peak + c.peak,
        min(old.grain, c.grain),
        old.steps + roundings,
        old.stores + roundings,
        _sum(old.inherited, c.error),
        old.underflow,
        old.weight + c.peak,
        old.reach,
        old.headroom,
    )


def _single(a: Profile) -> Terms:
    return Terms(lambda: a.sizes, a.peak, a.grain, inherited=a.error)


def _inherited(contract: Callable[[Array, Array], Array], a: Profile, b: Profile) -> Array | None:
    from_a = None
    if a.error is not None:
        from_a = contract(a.error, np.abs(b.values) + (0.0 if b.error is None else b.error))
    from_b = None if b.error is None else contract(np.abs(a.values), b.error)
    return _sum(from_a, from_b)


def _sum(first: Array | None, second: Array | None) -> Array | None:
    if first is None:
        return second
    return first if second is None else first + second


def _keep_free(result: Numbers, source: Numbers) -> Numbers:
    return result if source.error is None else result.freed(np.isinf(source.error))
