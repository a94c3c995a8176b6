"""This module writes a model as an ONNX graph of standard operators, all in double precision."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

import numpy as np
import onnx
import orjson
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from oddsmith.classifier.model import Classifier
from oddsmith.classifier.portable.formula import write_formula
from oddsmith.classifier.portable.writer import Operand, Operation, Symbol, Writer, not_exportable
from oddsmith.engine.arrays import Floats
from oddsmith.tabular.column_types.registry import type_of
from oddsmith.tabular.schema import Column

# These are the versions of ONNX 1.13, so that runtimes from 2023 on can load the graph.
_IR_VERSION, _OPSETS = 8, {"": 18, "ai.onnx.ml": 2}
_LABEL, _PROBABILITIES, _ROWS = "label", "probabilities", "n"
_OPERATORS: dict[Operation, str] = {
    "+": "Add",
    "-": "Sub",
    "*": "Mul",
    "/": "Div",
    ">=": "GreaterOrEqual",
    "=": "Equal",
    "min": "Min",
    "max": "Max",
    "exp": "Exp",
    "log": "Log",
    "is_missing": "IsNaN",
    "where": "Where",
}


def to_onnx(classifier: Classifier) -> bytes:
    """Return the bytes of an ONNX model that has an input for each of the classifier's features."""
    if not classifier.used_columns:
        raise not_exportable("The model has no features, so a graph would have no rows. Export it as SQL.")
    graph = _GraphWriter([classifier.columns[name] for name in classifier.used_columns])
    posteriors, choice, labels = write_formula(graph, classifier)
    label = graph.lookup(np.array(labels, object), graph.as_index(choice))
    named = (
        helper.make_node("Identity", [x.form], [name])
        for x, name in ((label, _LABEL), (posteriors, _PROBABILITIES))
    )
    outputs = [
        helper.make_tensor_value_info(_LABEL, TensorProto.STRING, [_ROWS]),
        helper.make_tensor_value_info(_PROBABILITIES, TensorProto.DOUBLE, [_ROWS, len(classifier.classes)]),
    ]
    model = helper.make_model(
        helper.make_graph(
            [*graph.nodes, *named], "oddsmith", list(graph.inputs.values()), outputs, graph.constants
        ),
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid(*each) for each in _OPSETS.items()],
        producer_name="oddsmith",
        producer_version=version("oddsmith"),
    )
    helper.set_model_props(model, {"classes": orjson.dumps(classifier.classes).decode()})
    serialised: bytes = model.SerializeToString()
    return serialised


class _GraphWriter(Writer):
    """A _GraphWriter collects a graph's nodes. A Symbol's form is the name of an [n, width] tensor."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: dict[str, onnx.ValueInfoProto] = {}
        taken = {_LABEL, _PROBABILITIES, *(column.name for column in columns)}
        for column in columns:
            name = column.name
            if name in (_LABEL, _PROBABILITIES):  # a graph's tensors must all have different names
                name = _unused(f"{name}_input", taken)
            kind = TensorProto.STRING if type_of(column).is_string else TensorProto.DOUBLE
            self.inputs[column.name] = helper.make_tensor_value_info(
                name, kind, [_ROWS, column.dimensions or 1]
            )
        self._taken = taken

    def number(self, column: Column, markers: Sequence[float]) -> Symbol:
        x = Symbol(self, self.inputs[column.name].name)
        if not markers:
            return x
        is_marker = self._node("Cast", self.apply("=", x, np.array(markers)), to=TensorProto.DOUBLE)
        return self.where(self.largest(is_marker) >= 1.0, np.nan, x)

    def by_text(self, column: Column, values: Mapping[str, Floats], otherwise: Floats) -> Symbol:
        numbering = {"keys_strings": list(values), "values_int64s": list(range(len(values)))}
        cells = Symbol(self, self.inputs[column.name].name)
        codes = self._node("LabelEncoder", cells, domain="ai.onnx.ml", default_int64=len(values), **numbering)
        return self.lookup(np.array([*values.values(), otherwise]), self.as_index(codes))

    def apply(self, operation: Operation, *operands: Operand) -> Symbol:
        return self._node(_OPERATORS[operation], *operands)

    def piecewise(
        self, x: Symbol, cuts: Floats | None, formula: Callable[..., Operand], *tables: Floats
    ) -> Symbol:
        index = self.as_index(x) if cuts is None else self._count_below(x, cuts)
        value = formula(*(self.lookup(table, index) for table in tables))
        assert isinstance(value, Symbol)
        return value

    def _count_below(self, x: Symbol, cuts: Floats) -> Symbol:
        """Count the cuts below x by binary search, whose memory does not grow with their number."""
        steps = len(cuts).bit_length()
        padded, flat = np.pad(cuts, (0, 2**steps - len(cuts)), constant_values=np.inf), self._flat(x)
        index = self.as_index(self.for_each_row(np.zeros(1)))
        for step in 2 ** np.arange(steps)[::-1]:
            is_above = self._node("Greater", flat, self.lookup(padded[step - 1 :], index))
            index = self._node("Where", is_above, self._node("Add", index, np.int64(step)), index)
        return index

    def floor(self, x: Symbol) -> Symbol:
        """Round by a cast, which goes towards 0, since not every runtime has `Floor` for doubles."""
        whole = self._node("Cast", self._node("Cast", x, to=TensorProto.INT64), to=TensorProto.DOUBLE)
        return self.where(x >= whole, whole, whole - 1.0)

    def add_all(self, operands: Sequence[Operand]) -> Symbol:
        return self._node("Sum", *operands)

    def dot(self, x: Symbol, matrix: Floats) -> Symbol:
        return x * matrix[0] if len(matrix) == 1 else self._node("MatMul", x, matrix)

    def largest(self, x: Symbol) -> Symbol:
        return self._node("ReduceMax", x, np.array([1]))

    def first_true(self, conditions: Symbol) -> Symbol:
        place = self._node("ArgMax", self._node("Cast", conditions, to=TensorProto.FLOAT), axis=1)
        return self._node("Cast", place, to=TensorProto.DOUBLE)

    def take(self, x: Symbol, place: int) -> Symbol:
        return self._node("Gather", x, np.array([place]), axis=1)

    def join(self, parts: Sequence[Symbol]) -> Symbol:
        return self._node("Concat", *parts, axis=1)

    def for_each_row(self, constants: Floats) -> Symbol:
        rows = self._node("Shape", Symbol(self, next(iter(self.inputs.values())).name), end=1)
        return self._node("Expand", constants[None], self._node("Concat", rows, np.array([1]), axis=0))

    def as_index(self, x: Symbol) -> Symbol:
        """Turn an [n, 1] tensor of whole numbers into [n] indices."""
        return self._node("Cast", self._flat(x), to=TensorProto.INT64)

    def lookup(self, table: ArrayLike, index: Symbol) -> Symbol:
        return self._node("Gather", table, index)

    def _flat(self, x: Symbol) -> Symbol:
        return self._node("Squeeze", x, np.array([1]))

    def _node(self, operator: str, *operands: Symbol | ArrayLike, **attributes: Any) -> Symbol:
        inputs = [each.form if isinstance(each, Symbol) else self._constant(each) for each in operands]
        name = _unused(f"value_{len(self.nodes)}", self._taken)
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return Symbol(self, name)

    def _constant(self, value: ArrayLike) -> str:
        name = _unused(f"constant_{len(self.constants)}", self._taken)
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name
