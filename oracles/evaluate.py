"""Judge a case: check every node's rules in Python integers, and only then compute."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import pairwise
from math import prod
from typing import NamedTuple

import numpy as np

from .call import Call, Operand, Plan
from .derivatives import UNKNOWN, Link, derivatives, has_derivatives, moving_tensors
from .forks import Forks
from .model import (
    DTYPES,
    FLOATS,
    Array,
    Case,
    Node,
    Rule,
    Shape,
    Zone,
    gradient_name,
    rerun_name,
    second_gradient_name,
    tangent_name,
)
from .model.verdict import Arithmetic, Expected, Invalid, Reading, Unspecified, Valid, Verdict
from .numerics import Numbers, admits_zeros, hides_a_loss
from .operators import operator_of
from .schema import NEWEST_OPSET, Operator, bind

MAX_ELEMENTS = 2**24
"""A larger result is not computed."""
MAX_COST = 2**25
"""Nor is one that needs more scratch elements."""

_MAX_RANK = 30
_MOST_PASSES = 32
"""A case that can be read in more ways is left open."""
_ORDER = {rule: position for position, rule in enumerate(Rule)}
_DIRECT = Arithmetic()


class _Step(NamedTuple):
    node: Node
    operator: Operator | None
    call: Call
    plan: Plan | None

    @property
    def names(self) -> dict[str, str]:
        """The tensor that plays each role."""
        return dict(zip(self.call.inputs, filter(None, self.node.inputs), strict=True))

    @property
    def differentiable(self) -> dict[str, str]:
        """Those of `names` that get a gradient."""
        roles = self.operator.differentiable if self.operator else ()
        return {role: name for role, name in self.names.items() if role in roles}


def judge(case: Case, *, arithmetic: Arithmetic = _DIRECT, values: bool = True) -> Verdict:
    """Say whether `case` is valid, invalid or unspecified. With `values=False` no result is computed."""
    if not isinstance(case, Case):
        raise TypeError(f"only a Case can be judged, not a {type(case).__name__}")
    steps, known, shapes = _check_nodes(case, arithmetic)
    for position, step in enumerate(steps):
        if step.call.faults:
            return _invalid(steps, position, shapes)
    for step in steps:
        if step.call.zones:
            return Unspecified(str(step.call.zones[0]), _palette(steps), shapes, _readings(case, arithmetic, values))
    if not steps or not _exposes_inner_results(case):
        return Unspecified(Zone.WIRING.value, None, shapes)

    outputs = _results(case, steps, known, values)
    if case.rerun:
        second = judge(case.second_run(), arithmetic=arithmetic, values=values)
        if not isinstance(second, Valid) or not _can_feed_again(case):
            return Unspecified(Zone.SECOND_RUN.value, None, shapes)
        again = {rerun_name(name): expected for name, expected in second.outputs.items()}
        outputs = {name: outputs[name] for name in case.outputs if name} | again | outputs
    return Valid(outputs, shapes)


def judge_each(case: Case, name: str, stack: Array) -> list[Valid]:
    """A valid case's first forward pass, for each of a stack of values for a tensor that no rule reads."""
    steps, known, shapes = _check_nodes(case := replace(case, upstream=None), _DIRECT)
    return [Valid(_results(case, steps, known, True, {name: stack[at, ...]}), shapes) for at in range(len(stack))]


def _readings(case: Case, arithmetic: Arithmetic, values: bool) -> tuple[Reading, ...]:
    """The results of a first run under each way to read the case. None if one of the ways leaves the result open."""
    if not _exposes_inner_results(case):
        return ()
    readings, passes = [], [Forks()]
    for forks in passes:
        steps, known, shapes = _check_nodes(case, arithmetic, forks)
        passes += forks.untaken()
        if len(passes) > _MOST_PASSES:
            return ()
        if any(step.call.faults for step in steps):
            continue  # Read in this way, the case can only be refused.
        if any(step.plan is None or len(step.call.zones) > len(step.call.admitted) for step in steps):
            return ()
        readings.append(Reading(_results(case, steps, known, values), shapes, tuple(forks.conventions)))
    return tuple(readings)


def _results(
    case: Case, steps: list[_Step], known: Mapping[str, Operand], values: bool, instead: Mapping[str, Array] = {}
) -> dict[str, Expected]:
    """The outputs, and then the gradients. Some tensors may have other values `instead` of their own."""
    differentiated = _differentiated(case, steps) if case.upstream is not None else []
    numbers: dict[str, Numbers] = {}
    gradients: dict[str, Numbers] = {}
    if values:
        with np.errstate(all="ignore"):
            numbers = _forward(case, steps, known, instead)
            if differentiated:
                gradients = _backward(case, steps, numbers)
    # What an inner node hides, the later ones cannot show.
    hidden = any(_hides_a_loss(numbers.get(step.node.outputs[0])) for step in steps[:-1])
    outputs = {name: _expected(known[name], numbers.get(name), hidden) for name in case.outputs if name}
    for name in differentiated:
        outputs[gradient_name(name)] = _expected(known[name], gradients.get(name))
    if differentiated and case.style.derivative != "reverse":
        outputs.update(_further_derivatives(case, steps, known, numbers, gradients))
    return outputs


def _check_nodes(
    case: Case, arithmetic: Arithmetic, forks: Forks | None = None
) -> tuple[list[_Step], dict[str, Operand], dict[str, Shape]]:
    """The steps, what is known of each tensor, and its shape."""
    known = {name: Operand(tensor.dtype, tensor.data.shape, tensor.data) for name, tensor in case.tensors.items()}
    shapes = {name: tensor.data.shape for name, tensor in case.tensors.items()}
    steps = []
    for node in case.nodes:
        call = Call(node.attrs, case.opset, arithmetic)
        call.forks = forks
        steps.append(_check(node, call, known, shapes))
    return steps, known, shapes


def _check(node: Node, call: Call, known: dict[str, Operand], shapes: dict[str, Shape]) -> _Step:
    """Check one node, and add its outputs to `known` and `shapes`."""
    operator, plan = operator_of(node), None
    if operator is None:
        call.zones.append(Zone.UNKNOWN_OPERATOR)
    elif not operator.opsets[0] <= call.opset <= NEWEST_OPSET:
        call.zones.append(Zone.UNKNOWN_OPSET)
    elif bind(call, operator, node, known):
        plan = operator.check(call)
    if plan is not None:
        fits = max(plan.shape, default=0) < 2**63 and prod(plan.shape) < 2**63
        if not fits and not call.zones:
            call.faults.append(Rule.SIZE_OVERFLOW)
        plan = plan if fits else None

    further = dict(enumerate(operator.also_gives.values(), 1)) if operator else {}
    if plan is not None and not call.zones:
        call.require(all(prod(each.shape) < 2**63 for each in plan.further), Rule.SIZE_OVERFLOW)

    # No later rule may rest on a shape that is itself in doubt, but within one reading.
    shape = plan.shape if plan is not None and (call.forks or not call.zones) else None
    for position, name in enumerate(node.outputs):
        if name and not call.doubt(name in known, Zone.WIRING):
            dtype, own = "int64" if position else call.result, plan
            if position in further:
                dtype, own = further[position].dtype or call.result, plan.further[position - 1] if plan else None
            known[name] = Operand(dtype, None if own is None or shape is None else own.shape)
            if own is not None:
                shapes[name] = own.shape
    return _Step(node, operator, call, plan)


def _invalid(steps: list[_Step], first: int, shapes: Mapping[str, Shape]) -> Invalid:
    rules = dict.fromkeys(rule for step in steps for rule in sorted(step.call.faults, key=_ORDER.__getitem__))
    consequences = dict.fromkeys(rule for step in steps for rule in step.call.consequences if rule not in rules)
    doubtful = first < len(steps) - 1 or any(step.call.zones for step in steps)
    return Invalid(tuple(rules), first, shapes, tuple(consequences), doubtful)


def _exposes_inner_results(case: Case) -> bool:
    if not case.exposed:
        return True
    inner = {name for node in case.nodes[:-1] for name in node.outputs if name}
    return inner.issuperset(case.exposed) and len(set(case.exposed)) == len(case.exposed)


def _can_feed_again(case: Case) -> bool:
    """A loaded model keeps its constants, and the types of its inputs."""
    feeds = case.feeds
    return all(name in feeds and tensor.dtype == feeds[name].dtype for name, tensor in case.rerun.items())


def _palette(steps: list[_Step]) -> Array | None:
    parts = []
    for _, operator, call, _ in steps:
        if operator is None or not operator.moves or call.result is None or Zone.COMPUTED_PARAMETER in call.zones:
            return None
        parts += [part.ravel() for part in (call.inputs["x"].data, call.fill) if part is not None]
    if len({part.dtype for part in parts}) != 1:
        return None
    joined = np.concatenate(parts)
    # Bit patterns sort in every type, and keep NaN and -0.
    return np.unique(joined.view(f"u{joined.itemsize}")).view(joined.dtype)


def _fits(shape: Shape) -> bool:
    """NumPy also refuses an empty array whose other sizes are huge."""
    return len(shape) <= _MAX_RANK and prod(filter(None, shape)) <= MAX_ELEMENTS


def _forward(
    case: Case, steps: list[_Step], known: Mapping[str, Operand], instead: Mapping[str, Array]
) -> dict[str, Numbers]:
    numbers = {name: Numbers(instead.get(name, tensor.data)) for name, tensor in case.tensors.items()}
    for step in steps:
        plan, names = step.plan, step.names
        if plan is None or plan.compute is None:
            continue
        others = plan.further or (plan._replace(compute=plan.indices),)
        for name, own in zip(step.node.outputs, (plan, *others), strict=False):
            if not name or own.compute is None or not _fits(own.shape):
                continue
            if 0 in own.shape:
                numbers[name] = Numbers(np.zeros(own.shape, DTYPES[known[name].dtype or ""]))
            elif own.cost <= MAX_COST and all(each in numbers for each in names.values()):
                result = own.compute({role: numbers[each] for role, each in names.items()})
                if result is not None:
                    numbers[name] = result
    return numbers


def _differentiated(case: Case, steps: list[_Step]) -> list[str]:
    """The tensors that get a gradient: none unless each node is differentiable and each tensor one reader."""
    if any(not step.differentiable or step.plan is None or step.call.result not in FLOATS for step in steps):
        return []
    read = [name for step in steps for name in step.differentiable.values()]
    if len(set(read)) < len(read) or any(step.node.outputs[0] not in read for step in steps[:-1]):
        return []
    return [name for name in read if name in case.tensors]


def _backward(case: Case, steps: list[_Step], numbers: Mapping[str, Numbers]) -> dict[str, Numbers]:
    assert case.upstream is not None
    if any(step.node.outputs[0] not in numbers for step in steps):
        return {}
    output = case.outputs[0]
    upstream = case.upstream.data.astype(np.float64).astype(DTYPES[steps[-1].call.result or ""])
    gradients = {output: Numbers(np.resize(upstream, numbers[output].values.shape))}
    for step in reversed(steps):
        assert step.plan is not None
        assert step.plan.adjoint is not None
        names, dy = step.names, gradients[step.node.outputs[0]]
        inputs = {role: numbers[name] for role, name in names.items()}
        roles = step.differentiable
        # Backward kernels differ in which zeros they multiply, so NaN and infinity spread in no fixed way.
        if not all(np.isfinite(operand.values).all() for operand in (dy, *[inputs[role] for role in roles])):
            return {}
        if dy.values.size and inputs["x"].values.size:
            found = step.plan.adjoint(inputs, dy)
        elif dy.values.size and "bias" in roles:
            return {}  # The bias has a gradient even so, which no adjoint computes without an input.
        else:
            found = {role: Numbers(np.zeros_like(inputs[role].values)) for role in roles}
        gradients.update({names[role]: gradient for role, gradient in found.items()})
    return gradients


def _further_derivatives(
    case: Case,
    steps: list[_Step],
    known: Mapping[str, Operand],
    numbers: Mapping[str, Numbers],
    gradients: Mapping[str, Numbers],
) -> dict[str, Expected]:
    """Those that the case's style asks for. They have values only where the first-order gradients have."""
    is_chain = all(step.node.inputs[0] == before.node.outputs[0] for before, step in pairwise(steps))
    if case.exposed or not is_chain or not has_derivatives([step.operator for step in steps if step.operator]):
        return {}
    output, names = case.outputs[0], {**steps[-1].differentiable, "x": steps[0].names["x"]}
    if not all(name in case.tensors for name in names.values()):
        return {}
    moved = moving_tensors(case, list(names.values()))
    moving = [role for role, name in names.items() if name in moved]
    found = UNKNOWN
    if gradients and all(numbers[name].values.size for name in (output, *names.values())):
        chain = []
        for step in steps:
            assert step.operator is not None
            assert step.plan is not None
            inputs = {role: numbers[name] for role, name in step.names.items()}
            chain.append(Link(step.operator, step.call, step.plan, inputs, numbers[step.node.outputs[0]]))
        with np.errstate(all="ignore"):
            found = derivatives(chain, gradients[output], gradients[names["x"]], moving)
    expected = {tangent_name(output): _expected(known[output], found.tangent)}
    if case.style.derivative != "forward":
        for role, name in names.items():
            expected[second_gradient_name(name)] = _expected(known[name], found.second.get(role))
    return expected


def _hides_a_loss(numbers: Numbers | None) -> bool:
    if numbers is None or numbers.error is None:
        return False
    with np.errstate(all="ignore"):
        return hides_a_loss(numbers)


def _expected(operand: Operand, numbers: Numbers | None, hidden: bool = False) -> Expected:
    dtype, shape, _ = operand
    assert dtype is not None
    assert shape is not None
    if numbers is None:
        return Expected(dtype, shape)
    if numbers.error is None:
        return Expected(dtype, shape, np.asarray(numbers.values, DTYPES[dtype], order="C"))
    too_loose = hidden or admits_zeros(numbers) or _hides_a_loss(numbers)
    values, bound = np.asarray(numbers.values, np.float64), np.asarray(numbers.error, order="C")
    return Expected(dtype, shape, values, bound, too_loose, numbers.alternatives)
