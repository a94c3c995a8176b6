"""This package writes a model as an SQL query or an ONNX graph, which run without Oddsmith."""
