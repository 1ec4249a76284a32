"""Sums, products and sums of products, with bounds that also hold after an optimiser has merged them."""

from collections.abc import Callable

import numpy as np

from convfuzz.oracles.model import Array

from .numbers import Format, Numbers, Profile, Terms, is_exact, largest, profile, settle


def total(add_up: Callable[[Array], Array], x: Numbers, form: Format, *, count: int, stores: int) -> Numbers:
    """`add_up` sums at most `count` elements of `x` into each of its own."""
    a = profile(x, form)
    inherited = None if a.error is None else add_up(a.error)
    terms = Terms(lambda: add_up(a.sizes), count * a.peak, a.grain, count, stores, inherited)
    return settle(add_up(a.values), terms, form)


def products(
    contract: Callable[[Array, Array], Array],
    x: Numbers,
    w: Numbers,
    bias: Numbers | None,
    form: Format,
    *,
    count: int,
    stores: int,
    transform: bool,
    when_special: Callable[[], Array] | None = None,
) -> Numbers:
    """`contract` sums at most `count` products of `x` and `w` into each element, and `bias` broadcasts over them.

    `when_special` gives the elements that are free if `w` holds NaN or an infinity.
    """
    a, b = profile(x, form), profile(w, form)
    values = contract(a.values, b.values)
    terms = Terms(lambda: contract(a.sizes, b.sizes), count * a.peak * b.peak, a.grain * b.grain, count + 1, stores)
    terms.weight, terms.reach = b.peak, count * a.peak + 1
    terms.inherited = _inherited(contract, a, b)
    if bias is not None:
        c = profile(bias, form)
        values += c.values
        terms = _plus(terms, c, roundings=0)
    if transform:
        terms.inherited = _sum(terms.inherited, np.full(values.shape, _spread(a, b, terms, form)))
    result = settle(values, terms, form)
    return result if b.finite or when_special is None else result.freed(when_special())


def _spread(a: Profile, b: Profile, terms: Terms, form: Format) -> float:
    """Winograd and FFT kernels mix a whole tile, so each element's error scales with the largest."""
    if not (a.finite and b.finite):
        return np.inf
    scale = max(largest(terms.mass), a.peak * b.peak)
    gain = 16 if form.unit > 2.0**-24 else 256
    if gain * max(scale, a.peak, b.peak) > form.largest:
        return np.inf
    spread = gain * form.unit * scale
    # Exact data only has to round to the right multiple of its grain.
    return max(spread, 0.49 * terms.grain) if is_exact(terms, form) else spread


def times(x: Numbers, factor: Numbers, form: Format, *, roundings: int = 1) -> Numbers:
    """`x * factor`, computed as written or with the factor folded into the weights that made `x`."""
    a, c = profile(x, form), profile(factor, form)
    old = x.terms or _single(a)
    inherited = None if old.inherited is None else old.inherited * np.abs(c.values)
    if c.error is not None:
        own = 0.0 if old.inherited is None else old.inherited
        inherited = _sum(inherited, (np.maximum(old.mass, np.abs(a.values)) + own) * c.error)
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
    )
    result = _keep_free(settle(a.values * c.values, terms, form), x)
    if old.reach and not (a.finite and c.finite and terms.weight < form.largest):
        # A folded weight may become 0 or infinite, and then meet an infinity or a 0.
        return result.freed(np.isinf(a.values) | ~(old.weight * np.abs(c.values) < form.largest))
    return result


def plus(x: Numbers, addend: Numbers, form: Format) -> Numbers:
    """`x + addend`, computed as written or with the addend folded into the bias that made `x`."""
    a, c = profile(x, form), profile(addend, form)
    return _keep_free(settle(a.values + c.values, _plus(x.terms or _single(a), c, roundings=1), form), x)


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
