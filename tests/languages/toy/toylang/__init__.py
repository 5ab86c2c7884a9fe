"""A kernel language like Triton in miniature: it compiles inside a launch, and declares no outputs.

A kernel is a Python function of the span of elements that one block owns, and of its tensors.
"""

import ast
import inspect
import textwrap

__version__ = "0.3"


class Function:
    def __init__(self, python):
        self.python = python

    def __call__(self, *tensors, **constants):
        launcher(compile_source(lower(self, constants)), constants)(*tensors)


jit = Function


def parse(function):
    (tree,) = ast.parse(textwrap.dedent(inspect.getsource(function.python))).body
    tree.decorator_list = []
    return ast.increment_lineno(tree, function.python.__code__.co_firstlineno - 1)


def inline_constants(tree, constants):
    class Inliner(ast.NodeTransformer):
        def visit_Name(self, node):
            return ast.Constant(constants[node.id]) if node.id in constants else node

    tree.args.kwonlyargs, tree.args.kw_defaults = [], []
    return Inliner().visit(tree)


def check_block(tree, constants):
    if constants["block"] & (constants["block"] - 1):
        raise ValueError("block must be a power of two")
    return tree


PASSES = (inline_constants, check_block)


def lower(function, constants):
    tree = parse(function)
    for one in PASSES:
        tree = one(tree, constants)
    return ast.unparse(tree)


def compile_source(source):
    return compile(source, "<toylang>", "exec")


def launcher(code, constants):
    names = {}
    exec(code, {}, names)
    (body,) = names.values()

    def launch(*tensors):
        for start in range(0, len(tensors[0]), constants["block"]):
            body(slice(start, start + constants["block"]), *tensors)

    return launch
