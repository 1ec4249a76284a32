"""What every adapter shares: its interface, outcomes, environments and the parts of reproducers."""

from .base import (
    Adapter,
    Build,
    Circumstances,
    Extension,
    Launch,
    Request,
    RuntimeCall,
    Switch,
    Symptom,
    Variant,
    check_keys,
)
from .cache import built, cache_folder
from .onnx_script import script_values, translated_values
from .outcome import Outcome, Output
from .templating import Templates
