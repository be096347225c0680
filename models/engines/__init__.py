"""What runs the graphs: ONNX Runtime on the CPU, and TensorRT wherever it agrees with that and is faster."""
