"""What is kept: reading and writing cases, and the known defects."""

from .case_file import case_text, read_case
from .documents import BadInput
from .onnx_model import to_model

__all__ = ["BadInput", "case_text", "read_case", "to_model"]
