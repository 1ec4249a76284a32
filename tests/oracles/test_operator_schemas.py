"""The operators' tables say what the installed onnx package says, and the manual lists what the code has."""

from functools import cache
from pathlib import Path

import onnx
import pytest

from convfuzz.oracles import Rule
from convfuzz.oracles.families.quantisation import ONNX_TYPES
from convfuzz.oracles.model.dtypes import DTYPES
from convfuzz.oracles.model.zones import Zone
from convfuzz.oracles.operators import OPERATORS
from convfuzz.oracles.ops.lp_pool import NOT_A_NORM
from convfuzz.oracles.schema import NEWEST_OPSET, OLDEST_OPSET, signature

OPSETS = range(OLDEST_OPSET, min(NEWEST_OPSET, onnx.defs.onnx_opset_version()) + 1)
STANDARD = [operator for operator in OPERATORS.values() if not operator.domain]
CODES = {onnx.helper.np_dtype_to_tensor_dtype(dtype): name for name, dtype in DTYPES.items()}
TYPE_NAMES = {f"tensor({onnx.TensorProto.DataType.Name(code).lower()})": name for code, name in CODES.items()}
KINDS = {"INT": (int, bool), "INTS": (tuple,), "FLOAT": (float,), "STRING": (str,)}
MANUAL = Path(__file__).parents[2] / "docs" / "semantics.md"


@pytest.mark.parametrize("operator", STANDARD, ids=lambda operator: operator.name)
def test_table_matches_the_schema_at_every_opset(operator):
    for opset in OPSETS:
        has_other_inputs = opset < {"Slice": 10, "Resize": 11}.get(operator.name, 0)
        if not onnx.defs.has(operator.name, opset) or has_other_inputs:
            assert not operator.dtypes(opset)
            continue
        schema, ours = onnx.defs.get_schema(operator.name, opset), signature(operator, opset)
        assert max(since for since in operator.opsets if since <= opset) == max(schema.since_version, OLDEST_OPSET)
        assert set(operator.attributes(opset)) == set(schema.attributes)
        assert set(ours.required) == {name for name, attr in schema.attributes.items() if attr.required}
        assert all(ours.attrs[name] in KINDS[attr.type.name] for name, attr in schema.attributes.items())

        first_with = {}
        for entry, formal in zip(ours.inputs[: 1 if operator.variadic else None], schema.inputs, strict=True):
            assert entry.optional == (formal.option == formal.option.Optional)
            if formal.type_str in first_with and formal.type_str not in TYPE_NAMES:
                assert entry.types == first_with[formal.type_str]
            else:
                first_with[formal.type_str] = entry.role
                assert ours.allowed[entry.role] == {TYPE_NAMES[name] for name in formal.types if name in TYPE_NAMES}
        assert set(operator.dtypes(opset)) == ours.allowed["x"]


def test_type_numbers_are_onnx_s():
    assert ONNX_TYPES == CODES


def rows(heading):
    section = MANUAL.read_text(encoding="utf-8").split(f"\n## {heading}\n")[1].split("\n#")[0]
    table = [line for line in section.splitlines() if line.startswith("|")][2:]
    return [[cell.strip().strip("`") for cell in line.split("|")[1:-1]] for line in table]


def test_the_manual_lists_each_rule():
    listed = [(slug, text, set(classes.split(", "))) for slug, _, text, classes in rows("Rules")]
    assert listed == [(rule.value, rule.text, rule.classes) for rule in Rule]


def test_the_manual_lists_each_reason():
    assert [reason for reason, _ in rows("Unspecified cases")] == [*Zone, NOT_A_NORM]


@pytest.mark.parametrize("name", [name for domain, name in OPERATORS if domain == "com.microsoft"])
def test_table_matches_onnxruntime_s_schema(name):
    """It has more attributes for CausalConvWithState, which only its CUDA kernel reads or which change the layout."""
    (schema,) = [each for each in contrib_schemas() if each.name == name]
    ours = signature(OPERATORS["com.microsoft", name], NEWEST_OPSET)
    assert set(ours.attrs) <= set(schema.attributes)
    assert name == "CausalConvWithState" or len(ours.attrs) == len(schema.attributes)
    assert set(ours.required) == {name for name, attr in schema.attributes.items() if attr.required}
    assert [entry.optional for entry in ours.inputs] == [each.option.name == "Optional" for each in schema.inputs]
    assert ours.allowed["x"] == {TYPE_NAMES[each] for each in schema.inputs[0].types if each in TYPE_NAMES}


@cache
def contrib_schemas():
    from onnxruntime.capi import _pybind_state

    return [schema for schema in _pybind_state.get_all_operator_schema() if schema.domain == "com.microsoft"]
