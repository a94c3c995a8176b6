"""Turn texts into vectors with a frozen ONNX sentence encoder, which needs the extra `text`."""
