"""The Open Inference Protocol of KServe, Triton and MLServer: another face on the same models."""
