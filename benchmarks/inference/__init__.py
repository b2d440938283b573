"""The shipped models in use: their networks beside PyTorch and ONNX Runtime, and two commands."""
