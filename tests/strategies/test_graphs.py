from collections import Counter
from functools import cache
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.errors import InvalidArgument
from witnesses_of_graphs import WITNESSES

from convfuzz.oracles import Valid, judge
from convfuzz.oracles.node_view import node_views
from convfuzz.oracles.operators import OPERATORS
from convfuzz.strategies import adversarial_cases, valid_cases
from convfuzz.strategies.batches import draw_batch
from convfuzz.strategies.catalog import GRAPH, GRAPHS, QUANTISED_GRAPH, chain_of
from convfuzz.strategies.mutation import mutated


@cache
def drawn(row, count=200):
    cases = draw_batch(0, 0, count, [row], "valid")
    return [(case, node_views(case, judge(case, values=False).shapes)) for case in cases]


@pytest.mark.parametrize("row", GRAPHS)
def test_graphs_and_their_mutants_are_valid_and_can_be_judged(row):
    cases = [case for case, _ in drawn(row)]
    assert {chain_of(case) for case in cases} == {row}
    assert {len(case.nodes) for case in cases} >= set(range(6, 13))
    mutants = [mutated(case, Random(0)) for case in cases[:20]]
    assert [mutant.ops for mutant in mutants] == [case.ops for case in cases[:20]]
    verdicts = [judge(case) for case in cases[:60] + mutants]
    assert all(isinstance(verdict, Valid) for verdict in verdicts)
    telling = [not each.too_loose and each.values.std() > 0 for each in (verdict.outputs["y"] for verdict in verdicts)]
    assert np.mean(telling) > 0.85


def test_every_link_and_every_sort_of_block_is_drawn():
    seen = set()
    for case, views in drawn(GRAPH) + drawn(QUANTISED_GRAPH):
        readers = Counter(name for node in case.nodes for name in node.inputs)
        seen.update(case.ops)
        for view in views:
            sources = [source.node.op for source in map(view.source, view.inputs) if source]
            holds = {
                "residual": view.node.op == "Add" and sources == ["Conv", "Conv"],
                "branches": view.node.op == "Concat" and sources.count("Conv") > 1,
                "shared weight": readers[view.inputs.get("w")] > 1,
                "shared Pad": view.node.op == "Pad" and readers[view.node.outputs[0]] > 1,
                "channels-last": view.node.op == "Conv" and sources[:1] == ["Transpose"],
                "inner output": view.node.outputs[0] in case.exposed and readers[view.node.outputs[0]],
                "two pairs": view.node.op == "QuantizeLinear" and sources == ["DequantizeLinear"],
            }
            seen.update(name for name, is_so in holds.items() if is_so)
    assert {*holds, *(operator.name for operator in OPERATORS.values() if operator.follower)} - seen == set()


@pytest.mark.parametrize("row", [QUANTISED_GRAPH, ("DequantizeLinear", "Conv", "QuantizeLinear")])
def test_a_bias_scale_lies_on_beside_and_far_from_that_of_the_sums_at_every_magnitude(row):
    misses, sizes = [], []
    for _, views in drawn(row):
        for view in views:
            sources = [view.source(role) for role in ("x", "w", "bias")]
            if all(source and source.operator.dequantises for source in sources):
                x, w, bias = (source.tensor("scale").data for source in sources)
                misses.append(np.abs(bias / (x * w) - 1).max())
                sizes.append(bias.max())
    assert np.histogram(misses, [0, 1e-9, 1e-2, 1e-1, np.inf])[0].all()
    assert min(sizes) < 1e-7 < 1e-2 < max(sizes)


@settings(max_examples=5)
@given(valid_cases("Graph", "QuantisedGraph"))
def test_the_public_strategy_gives_graphs(case):
    assert chain_of(case) in GRAPHS
    assert isinstance(judge(case, values=False), Valid)


def test_no_graph_is_adversarial():
    with pytest.raises(InvalidArgument, match="Every case of Graph is valid"):
        adversarial_cases("Graph")
    assert {chain_of(case) for case in draw_batch(0, 0, 4, [GRAPH, ("Flatten",)], "adversarial")} == {("Flatten",)}


def test_whatever_is_no_chain_counts_under_one_of_two_rows():
    rows = {name: chain_of(case) for name, case in WITNESSES.items()}
    assert rows.pop("bias_with_nearly_the_sums_scale_is_added_as_it_is") == ("DequantizeLinear", "Conv")
    assert set(rows.values()) == set(GRAPHS)
