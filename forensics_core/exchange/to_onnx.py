"""Translates a JAX function into an ONNX graph, one primitive at a time.

The function is traced with symbolic sizes, so one graph serves every batch size and every picture size. The
arrays that it closes over become the graph's weights. The graph holds no file names or stack traces.
"""

import ast
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend.core import Literal
from onnx import helper, numpy_helper

from forensics_base.errors import UsageError

_OPSET, _IR_VERSION = 18, 8  # Runtimes have read these since 2023.
_END = np.iinfo(np.int64).max
_NAMESAKES = "abs add and ceil cos div erf exp floor log max min mul neg not or pow sign sin sqrt sub tanh"
_SAME = {  # Each of these primitives is one ONNX operator.
    **{name: name.title() for name in _NAMESAKES.split()},
    **{"eq": "Equal", "ge": "GreaterOrEqual", "gt": "Greater", "le": "LessOrEqual", "lt": "Less"},
    **{"logistic": "Sigmoid", "copy": "Identity", "stop_gradient": "Identity"},
}
_REDUCTIONS = {f"reduce_{name}": f"Reduce{name.title()}" for name in ("sum", "max", "min")}
_REDUCTIONS |= {"reduce_or": "ReduceMax", "reduce_and": "ReduceMin"}
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2")
_SIZE_OPERATORS = {ast.Add: "Add", ast.Sub: "Sub", ast.Mult: "Mul", ast.Pow: "Pow"}

Value = str | np.ndarray  # the name of a tensor in the graph, or a constant


def to_onnx(
    function: Callable[..., Mapping[str, jax.Array]], inputs: Mapping[str, jax.ShapeDtypeStruct]
) -> onnx.ModelProto:
    """Returns the graph of a function that gives a dict of arrays. Raises `UsageError`.

    A free size in `inputs` is a variable of `jax.export.symbolic_shape`, or a multiple of one.
    """
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(*inputs.values())
    graph = _Graph()
    for name, given in inputs.items():
        for axis, size in enumerate(given.shape):
            if not isinstance(size, int):
                multiple, _, variable = str(size).rpartition("*")
                whole = graph.op("Shape", name, start=axis, end=axis + 1)
                graph.sizes[variable] = graph.op("Div", whole, np.array([int(multiple or 1)], np.int64))
    for name, value in zip(sorted(outputs), graph.call(traced, list(inputs)), strict=True):
        graph.nodes.append(helper.make_node("Identity", [graph.name(value)], [name]))

    needed, nodes = set(outputs), []
    for node in reversed(graph.nodes):
        if node.output[0] in needed:
            needed.update(node.input)
            nodes.append(node)
    weights = [numpy_helper.from_array(x, name) for name, x in graph.constants.items() if name in needed]
    return helper.make_model(
        helper.make_graph(nodes[::-1], "magjax", _signature(inputs), _signature(outputs), weights),
        producer_name="magjax",
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
    )


def _signature(arrays: Mapping[str, Any]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(
            name, _element_type(x.dtype), [size if isinstance(size, int) else str(size) for size in x.shape]
        )
        for name, x in arrays.items()
    ]


def _element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _unknown(what: str) -> UsageError:
    return UsageError(f"The network uses JAX's {what}, which cannot be written as ONNX. Use safetensors.")


class _Graph:
    """Collects nodes. The method `_name` translates the primitive `name`, given its equation and inputs."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: dict[str, np.ndarray] = {}
        self.sizes: dict[str, str] = {}  # the tensor of each symbolic size, by its formula

    def name(self, value: Value) -> str:
        """Returns a value's name. A constant becomes one of the graph's weights."""
        if isinstance(value, str):
            return value
        self.constants[name := f"constant{len(self.constants)}"] = np.asarray(value)
        return name

    def op(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        """Adds a node, and returns the name of its output."""
        output = f"{operator}{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, list(map(self.name, inputs)), [output], **attributes))
        return output

    def ints(self, sizes: Sequence[Any]) -> Value:
        """Returns an int64 vector of numbers, symbolic sizes and names of scalar tensors."""
        if all(isinstance(size, int | np.integer) for size in sizes):
            return np.array(sizes, np.int64)
        parts = [
            self.reshape(self.cast(size, np.int64), [1]) if isinstance(size, Value) else self.size(str(size))
            for size in sizes
        ]
        return self.op("Concat", *parts, axis=0)

    def size(self, formula: str) -> str:
        """Returns the tensor, (1,), that computes a formula such as `floordiv(28*h, 2) + 1`."""

        def part(node: ast.expr) -> str:
            return self.size(ast.unparse(node))

        if formula not in self.sizes:
            match ast.parse(formula.replace("^", "**"), mode="eval").body:
                case ast.Constant(value):
                    found = self.name(np.array([value], np.int64))
                case ast.UnaryOp(ast.USub(), operand):
                    found = self.op("Neg", part(operand))
                case ast.BinOp(left, operator, right):
                    found = self.op(_SIZE_OPERATORS[type(operator)], part(left), part(right))
                case ast.Call(ast.Name("floordiv"), [a, b]):  # ONNX's Div alone would round towards 0.
                    rest = self.op("Mod", part(a), part(b))
                    found = self.op("Div", self.op("Sub", part(a), rest), part(b))
                case ast.Call(ast.Name(function), arguments):  # mod, max or min
                    found = self.op(function.title(), *map(part, arguments))
            self.sizes[formula] = found
        return self.sizes[formula]

    def reshape(self, x: Value, shape: Sequence[Any]) -> str:
        """Gives a tensor another shape."""
        return self.op("Reshape", x, self.ints(shape), allowzero=1)

    def cast(self, x: Value, dtype: Any) -> str:
        """Gives a tensor another type."""
        return self.op("Cast", x, to=_element_type(dtype))

    def transpose(self, x: Value, order: Sequence[int]) -> Value:
        """Puts a tensor's axes in another order."""
        if list(order) == sorted(order):
            return x
        axes = list(map(int, order))
        return self.op("Transpose", x, perm=axes) if isinstance(x, str) else x.transpose(axes)

    def call(self, function: Any, inputs: Sequence[Value]) -> list[Value]:
        """Adds all of a jaxpr's equations, and returns its outputs."""
        jaxpr, constants = getattr(function, "jaxpr", function), getattr(function, "consts", ())
        values = dict(
            zip([*jaxpr.constvars, *jaxpr.invars], [*map(np.asarray, constants), *inputs], strict=True)
        )

        def read(variable: Any) -> Value:
            literal = isinstance(variable, Literal)
            return np.asarray(variable.val, variable.aval.dtype) if literal else values[variable]

        for equation in jaxpr.eqns:
            found = self.translate(equation, *map(read, equation.invars))
            values.update(zip(equation.outvars, found if isinstance(found, list) else [found], strict=True))
        return list(map(read, jaxpr.outvars))

    def translate(self, equation: Any, *inputs: Value) -> Value | list[Value]:
        """Adds one primitive, and returns its output or a list of them."""
        primitive, params, result = equation.primitive.name, equation.params, equation.outvars[0].aval
        one = np.ones((), result.dtype) if jax.dtypes.issubdtype(result.dtype, np.number) else ""
        if primitive in _SAME:
            return self.op(_SAME[primitive], *inputs)
        if primitive in _REDUCTIONS:
            logical = result.dtype == bool  # ONNX reduces only numbers.
            x, axes = self.cast(inputs[0], np.int32) if logical else inputs[0], self.ints(params["axes"])
            y = self.op(_REDUCTIONS[primitive], x, axes, keepdims=0, noop_with_empty_axes=1)
            return self.cast(y, bool) if logical else y
        if primitive == "jit" and params["name"] == "whole_softmax":  # `exporting.OnnxOps` calls it.
            return self.op("Softmax", *inputs)
        if primitive in _CALLS:
            return self.call(params.get("jaxpr") or params["call_jaxpr"], inputs)
        match primitive, inputs:
            case "optimization_barrier", _:
                return list(inputs)
            case "ne", _:
                return self.op("Not", self.op("Equal", *inputs))
            case "rem", _:
                return self.op("Mod", *inputs, fmod=1)
            case "rsqrt", _:
                return self.op("Reciprocal", self.op("Sqrt", *inputs))
            case "square", _:
                return self.op("Mul", *inputs, *inputs)
            case "integer_pow", _:
                return self.op("Pow", *inputs, np.array(params["y"], result.dtype))
            case "log1p", _:
                return self.op("Log", self.op("Add", one, *inputs))
            case "expm1", _:
                return self.op("Sub", self.op("Exp", *inputs), one)
            case "erfc", _:
                return self.op("Sub", one, self.op("Erf", *inputs))
            case "clamp", (low, x, high):
                return self.op("Min", self.op("Max", x, low), high)
            case "select_n", (condition, if_false, if_true):
                return self.op("Where", self.cast(condition, bool), if_true, if_false)
            case "convert_element_type", (x,):
                return self.cast(x, result.dtype)
            case "dim_as_value", ():
                return self.cast(self.reshape(self.size(str(params["dim"])), []), result.dtype)
            case "reshape" | "squeeze", (x,):
                order = params["dimensions"] if primitive == "reshape" else None
                return self.reshape(self.transpose(x, order or ()), result.shape)
            case "transpose", (x,):
                return self.transpose(x, params["permutation"])
            case "concatenate", _:
                return self.op("Concat", *inputs, axis=params["dimension"])
            case "stack", _:
                return self.stack(inputs, params["axis"])
            case "unstack", (x,):
                places = (np.array(place, np.int64) for place in range(len(equation.outvars)))
                return [self.op("Gather", x, place, axis=params["axis"]) for place in places]
            case "tile", (x,):
                return self.op("Tile", x, self.ints(params["reps"]))
            case "cumsum", (x,):
                return self.op("CumSum", x, np.array(params["axis"]), reverse=int(params["reverse"]))
            case "rev", (x,):
                axes = params["dimensions"]
                return self.slice(x, [-1] * len(axes), [-_END] * len(axes), axes, [-1] * len(axes))
            case "slice", (x,):
                steps = params["strides"] or [1] * result.ndim
                return self.slice(
                    x, params["start_indices"], params["limit_indices"], range(result.ndim), steps
                )
            case "split", (x,):
                ends = [sum(params["sizes"][:count]) for count in range(len(params["sizes"]) + 1)]
                return [self.slice(x, [a], [b], [params["axis"]], [1]) for a, b in itertools.pairwise(ends)]
        if not (method := getattr(self, f"_{primitive}", None)):
            raise _unknown(primitive)
        return method(equation, *inputs)

    def slice(self, x: Value, *starts_ends_axes_and_steps: Sequence[Any]) -> str:
        """Cuts a part out of a tensor."""
        return self.op("Slice", x, *map(self.ints, starts_ends_axes_and_steps))

    def stack(self, parts: Sequence[Value], axis: int) -> str:
        """Joins tensors along a new axis."""
        return self.op("Concat", *(self.op("Unsqueeze", x, self.ints([axis])) for x in parts), axis=axis)

    def spread(self, x: Value, shape: Sequence[Any], gaps: Sequence[int], filler: Value) -> Value:
        """Puts `gaps` fillers between the neighbours along each axis."""
        sizes = list(shape)
        for axis, gap in enumerate(gaps):
            if gap:
                x = self.op("Unsqueeze", x, self.ints([axis + 1]))
                x = self.op("Pad", x, self.ints([0, gap]), filler, self.ints([axis + 1]))
                x = self.reshape(x, [*sizes[:axis], sizes[axis] * (gap + 1), *sizes[axis + 1 :]])
                x = self.slice(x, [0], [-gap], [axis], [1])
                sizes[axis] += (sizes[axis] - 1) * gap
        return x

    def pad(self, x: Value, widths: Sequence[Sequence[Any]], filler: Value) -> Value:
        """Pads each axis before and after."""
        flat = [width[side] for side in (0, 1) for width in widths]
        return x if all(width == 0 for width in flat) else self.op("Pad", x, self.ints(flat), filler)

    def corner(self, starts: Sequence[Any], whole: Sequence[Any], part: Sequence[Any]) -> str:
        """Returns where a part starts, moved as JAX moves it so that it lies within the whole."""
        room = self.ints([a - b for a, b in zip(whole, part, strict=True)])
        return self.op("Min", self.op("Max", self.ints(starts), self.ints([0])), room)

    def starts(self, index: Value, axes: Sequence[int], rank: int) -> list[Any]:
        """Returns a start for every axis, from an index that has one for some."""
        own = {axis: self.op("Gather", index, np.array(place, np.int64)) for place, axis in enumerate(axes)}
        return [own.get(axis, 0) for axis in range(rank)]

    def window(self, x: Value, starts: Sequence[Any], whole: Sequence[Any], part: Sequence[Any]) -> str:
        """Cuts a part out of a tensor at a place that is computed."""
        corner = self.corner(starts, whole, part)
        return self.op("Slice", x, corner, self.op("Add", corner, self.ints(part)))

    def paste(self, x: Value, update: Value, starts: Sequence[Any], whole: Any, part: Sequence[Any]) -> str:
        """Replaces a part of a tensor at a place that is computed."""
        before = self.corner(starts, whole, part)
        after = self.op("Sub", self.op("Sub", self.ints(whole), self.ints(part)), before)
        widths = self.op("Concat", before, after, axis=0)
        inside = self.op("Pad", self.op("Expand", np.ones((), np.float32), self.ints(part)), widths)
        return self.op("Where", self.cast(inside, bool), self.op("Pad", update, widths), x)

    def _pad(self, equation: Any, x: Value, filler: Value) -> Value:
        widths = equation.params["padding_config"]
        x = self.spread(x, equation.invars[0].aval.shape, [width[2] for width in widths], filler)
        return self.pad(x, widths, filler)

    def _broadcast_in_dim(self, equation: Any, x: Value) -> Value:
        shape = equation.outvars[0].aval.shape
        own = dict(zip(equation.params["broadcast_dimensions"], equation.invars[0].aval.shape, strict=True))
        narrow = tuple(own.get(axis, 1) for axis in range(len(shape)))
        x = self.reshape(x, narrow)
        return x if narrow == shape else self.op("Expand", x, self.ints(shape))

    def _iota(self, equation: Any) -> Value:
        result, axis = equation.outvars[0].aval, equation.params["dimension"]
        count = self.reshape(self.ints([result.shape[axis]]), [])
        line = self.cast(self.op("Range", np.array(0, np.int64), count, np.array(1, np.int64)), result.dtype)
        line = self.reshape(line, [-1] + [1] * (result.ndim - axis - 1))
        return self.op("Expand", line, self.ints(result.shape))

    def _dynamic_slice(self, equation: Any, x: Value, *starts: Value) -> Value:
        return self.window(x, starts, equation.invars[0].aval.shape, equation.outvars[0].aval.shape)

    def _dynamic_update_slice(self, equation: Any, x: Value, update: Value, *starts: Value) -> Value:
        return self.paste(x, update, starts, *(given.aval.shape for given in equation.invars[:2]))

    def _scatter(self, equation: Any, x: Value, index: Value, update: Value) -> Value:
        """Handles only the update of one window, which is what `vmap` makes of `dynamic_update_slice`."""
        whole, indices, part = (given.aval.shape for given in equation.invars)
        if len(indices) != 1 or len(part) != len(whole):
            raise _unknown("scatter")
        axes = equation.params["dimension_numbers"].scatter_dims_to_operand_dims
        return self.paste(x, update, self.starts(index, axes, len(whole)), whole, part)

    def _dot_general(self, equation: Any, a: Value, b: Value) -> Value:
        (a_summed, b_summed), (a_batch, b_batch) = equation.params["dimension_numbers"]

        def as_matrices(x: Value, shape: Sequence[Any], batch: Any, summed: Any, left: bool) -> Value:
            free = [axis for axis in range(len(shape)) if axis not in (*batch, *summed)]
            rows, columns = (free, summed) if left else (summed, free)
            x = self.transpose(x, [*batch, *rows, *columns])
            if len(rows) == len(columns) == 1:
                return x
            sides = [math.prod(shape[axis] for axis in axes) for axes in (rows, columns)]
            return self.reshape(x, [*(shape[axis] for axis in batch), *sides])

        a = as_matrices(a, equation.invars[0].aval.shape, a_batch, a_summed, left=True)
        b = as_matrices(b, equation.invars[1].aval.shape, b_batch, b_summed, left=False)
        return self.reshape(self.op("MatMul", a, b), equation.outvars[0].aval.shape)

    def _conv_general_dilated(self, equation: Any, x: Value, kernel: Value) -> Value:
        params, given = equation.params, equation.invars[0].aval
        if params["batch_group_count"] != 1:
            raise _unknown("convolution with batch groups")
        x_order, kernel_order, result_order = params["dimension_numbers"]
        zero, gaps = np.zeros((), given.dtype), [0, 0, *(step - 1 for step in params["lhs_dilation"])]
        x = self.spread(self.transpose(x, x_order), [given.shape[axis] for axis in x_order], gaps, zero)
        y = self.op(
            "Conv",
            self.pad(x, [(0, 0), (0, 0), *params["padding"]], zero),
            self.transpose(kernel, kernel_order),
            strides=params["window_strides"],
            dilations=params["rhs_dilation"],
            group=params["feature_group_count"],
        )
        return self.transpose(y, np.argsort(result_order).tolist())

    def _reduce_window_max(self, equation: Any, x: Value) -> Value:
        return self.pool("MaxPool", equation, x, np.finfo(np.float32).min)

    def _reduce_window_sum(self, equation: Any, x: Value) -> Value:
        count = np.array(math.prod(equation.params["window_dimensions"]), np.float32)
        return self.op("Mul", self.pool("AveragePool", equation, x, 0), count)

    def pool(self, operator: str, equation: Any, x: Value, filler: Any) -> Value:
        """Pools windows along any axes. ONNX wants those last, after a batch and a channel."""
        params, shape = equation.params, equation.invars[0].aval.shape
        if {*params["base_dilation"], *params["window_dilation"]} != {1}:
            raise _unknown("dilated pooling")
        window, strides = params["window_dimensions"], params["window_strides"]
        pooled = [axis for axis in range(len(shape)) if window[axis] * strides[axis] > 1] or [0]
        order = [*(axis for axis in range(len(shape)) if axis not in pooled), *pooled]
        x = self.transpose(self.pad(x, params["padding"], np.array(filler, np.float32)), order)
        x = self.reshape(x, [1, -1, *(shape[axis] + sum(params["padding"][axis]) for axis in pooled)])
        y = self.op(
            operator, x, kernel_shape=[window[i] for i in pooled], strides=[strides[i] for i in pooled]
        )
        y = self.reshape(y, [equation.outvars[0].aval.shape[axis] for axis in order])
        return self.transpose(y, np.argsort(order).tolist())

    def _gather(self, equation: Any, x: Value, indices: Value) -> Value:
        """Handles one window, and indexing by arrays in which each axis is picked from or taken whole."""
        numbers, shape = equation.params["dimension_numbers"], equation.invars[0].aval.shape
        picked, result = numbers.start_index_map, equation.outvars[0].aval
        if equation.invars[1].aval.ndim == 1:
            starts = self.starts(indices, picked, len(shape))
            return self.reshape(self.window(x, starts, shape, equation.params["slice_sizes"]), result.shape)
        whole = [axis for axis in range(len(shape)) if axis not in picked]
        sizes = tuple(1 if axis in picked else size for axis, size in enumerate(shape))
        if tuple(equation.params["slice_sizes"]) != sizes or numbers.operand_batching_dims:
            raise _unknown("gather")
        last = self.ints([shape[axis] - 1 for axis in picked])
        indices = self.op("Min", self.op("Max", self.cast(indices, np.int64), self.ints([0])), last)
        y = self.op("GatherND", self.transpose(x, [*picked, *whole]), indices)
        offsets = numbers.offset_dims
        order = [*(axis for axis in range(result.ndim) if axis not in offsets), *offsets]
        y = self.reshape(y, [result.shape[axis] for axis in order])
        return self.transpose(y, np.argsort(order).tolist())

    def _scan(self, equation: Any, *inputs: Value) -> list[Value]:
        """Unrolls the loop, so that each turn has weights of its own."""
        params = equation.params
        fixed, carried = params["num_consts"], params["num_carry"]
        carry, results = inputs[fixed : fixed + carried], {}
        for turn in sorted(range(params["length"]), reverse=params["reverse"]):
            rows = [
                self.op("Gather", x, np.array(turn, np.int64)) if isinstance(x, str) else np.asarray(x[turn])
                for x in inputs[fixed + carried :]
            ]
            found = self.call(params["jaxpr"], [*inputs[:fixed], *carry, *rows])
            carry, results[turn] = tuple(found[:carried]), found[carried:]
        columns = zip(*(results[turn] for turn in sorted(results)), strict=True)
        return [*carry, *(self.stack(column, 0) for column in columns)]
