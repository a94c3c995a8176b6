"""This package turns texts into vectors with a frozen ONNX sentence encoder. It needs the extra `text`."""
