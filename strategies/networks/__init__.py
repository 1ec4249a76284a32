"""The layers of well-known networks, as cases: at their true size or cut down, in the forms in which they are run."""

from .drawing import FORMS, draw_layer, has_layers, layer_case, network_layers
from .tracing import NetworkLayer

__all__ = ["FORMS", "NetworkLayer", "draw_layer", "has_layers", "layer_case", "network_layers"]
