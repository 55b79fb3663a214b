"""Sweeps seeded single operators, in every type, against TFLite Micro and ONNX Runtime."""
