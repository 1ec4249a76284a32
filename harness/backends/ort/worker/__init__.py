"""Runs beside ONNX Runtime."""
