"""ONNX's files: models, test-data folders, and cases lifted out of real models."""
