"""Enrolment, the studio, the template baker and export to ONNX."""
