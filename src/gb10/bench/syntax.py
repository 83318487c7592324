"""Judge Python by its syntax tree. Nothing here compiles it to code, evaluates it or runs it."""

import ast
import textwrap
import warnings

from .answers import Wrong, blocks, require

Ordering = tuple[str, str, str]  # such as ("a", "<", "b"); never > or >=
_SIGNS = {ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_MAX_SOURCE_LENGTH = 4000  # characters; Python's parser is not made for endless nesting
_UNSUPPORTED_FORM = "The function is not one set of comparisons that all have to hold."


def function(answer: str, name: str) -> ast.FunctionDef:
    """Return the answer's last definition of the function `name`, without its docstring."""
    for block in reversed(blocks(answer)):
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(textwrap.dedent(block)) if len(block) <= _MAX_SOURCE_LENGTH else None
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            continue
        for node in reversed(tree.body if tree else []):
            if isinstance(node, ast.FunctionDef) and node.name == name:
                node.body = node.body[ast.get_docstring(node) is not None :]
                return node
    raise Wrong(f"There is no valid Python that defines {name}.")


def shape(definition: ast.FunctionDef) -> list[str]:
    """Return a function's parameters and statements, without comments, layout and annotations."""
    return [parameter.arg for parameter in definition.args.args] + [ast.dump(node) for node in definition.body]


def _names(node: ast.expr, spread_by: str) -> list[str]:
    """Return the names in an operand. max(a, b) < c means a < c and b < c, and likewise for c < min(a, b)."""
    match node:
        case ast.Name(id=name):
            return [name]
        case ast.Call(func=ast.Name(id=called), args=[_, _, *_] as arguments, keywords=[]) if called == spread_by:
            return [name for argument in arguments for name in _names(argument, spread_by)]
    raise Wrong(_UNSUPPORTED_FORM)


def _orderings(node: ast.expr, holds: bool) -> set[Ordering]:
    """Return the orderings that together mean that `node` is true, or that it is false if not `holds`."""
    match node:
        case ast.Constant(value=value) if value is holds:
            return set()
        case ast.UnaryOp(op=ast.Not(), operand=operand):
            return _orderings(operand, not holds)
        case ast.BoolOp(op=op, values=values) if isinstance(op, ast.And) == holds:
            return {ordering for value in values for ordering in _orderings(value, holds)}
        case ast.Compare(left=first, ops=ops, comparators=others) if holds or len(ops) == 1:
            found = set()
            for left, operator, right in zip([first, *others], ops, others, strict=False):
                require(type(operator) in _SIGNS, _UNSUPPORTED_FORM)
                sign = _SIGNS[type(operator)] if holds else _OPPOSITE[_SIGNS[type(operator)]]
                low, high = (left, right) if "<" in sign else (right, left)
                found |= {(a, sign.replace(">", "<"), b) for a in _names(low, "max") for b in _names(high, "min")}
            return found
    raise Wrong(_UNSUPPORTED_FORM)


def conditions(body: list[ast.stmt]) -> set[Ordering]:
    """Return the orderings of a function's parameters that all have to hold for it to return True."""
    match body:
        case [ast.Return(value=ast.expr() as value), *_]:
            return _orderings(value, True)
        case [ast.If(test=test, body=[ast.Return(value=ast.Constant(value=False))], orelse=otherwise), *rest]:
            return _orderings(test, False) | conditions(otherwise + rest)
        case [ast.If(test=test, body=then, orelse=otherwise), *rest]:
            require([ast.unparse(node) for node in otherwise + rest] == ["return False"], _UNSUPPORTED_FORM)
            return _orderings(test, True) | conditions(then)
    raise Wrong(_UNSUPPORTED_FORM)
