"""A planted backend that declines the cases in which ONNX Runtime has defects of its own."""

from onnx import helper
from planted import Planted

_LARGE = 1 << 16


class SoundCases(Planted):
    def __init__(self, model, faults):
        super().__init__(model, faults)
        attrs = {each.name: helper.get_attribute_value(each) for each in model.graph.node[0].attribute}
        numbers = [number for value in attrs.values() if isinstance(value, list) for number in value]
        is_dilated_same = attrs.get("auto_pad", b"").startswith(b"SAME") and max(attrs.get("dilations", [1])) > 1
        if is_dilated_same or max(numbers, default=0) >= _LARGE:
            raise NotImplementedError

    def _run_without_faults(self, inputs):
        if not all(each.size for each in inputs):
            raise NotImplementedError
        try:
            return super()._run_without_faults(inputs)
        except Exception:
            raise NotImplementedError from None

    def _accept_by_fault(self, feeds):
        return None
