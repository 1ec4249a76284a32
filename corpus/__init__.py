"""What is kept: reading and writing cases, and the known defects."""

from .formats.case_file import case_text, read_case
from .formats.errors import BadInput
from .onnx.model import to_model

__all__ = ["BadInput", "case_text", "read_case", "to_model"]
