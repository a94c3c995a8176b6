"""From texts to vectors, by a frozen sentence encoder in ONNX form. It needs the extra `text`."""
