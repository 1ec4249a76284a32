"""Any module with ONNX's backend API, and the onnx package's own tools."""
