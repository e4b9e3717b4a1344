"""Measures published ONNX models beside onnxruntime. `scripts/benchmark --onnx` runs it."""
