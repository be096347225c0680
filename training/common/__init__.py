"""What the trainers share: the training loop, ONNX export, the template and mesh tools."""
