"""This package serves the same models by the Open Inference Protocol of KServe, Triton and MLServer."""
