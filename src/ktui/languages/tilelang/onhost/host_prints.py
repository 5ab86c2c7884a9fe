"""Gives `T.print` a form that the CPU preview can run, with the text that a GPU would print."""

from typing import Any

from tilelang import tvm

tirx = tvm.tirx

_HEAD = "msg='%s' BlockIdx=(%d, %d, %d), ThreadIdx=(0, 0, 0)"
_PRINTF = "preview_printf"
# The code generator declares every function that it calls, wrongly for printf. This overload fits better.
_PRELUDE = f"""
#ifndef PREVIEW_PRINTF
#define PREVIEW_PRINTF
template <class... Values> int {_PRINTF}(const char* text, Values... values) {{
  return __builtin_printf(text, values...);
}}
#endif
"""


def as_printf(func: Any) -> Any:
    blocks: dict[str, Any] = {}
    thread_zero: dict[Any, Any] = {}

    def enter(node: Any) -> None:
        if isinstance(node, tirx.For) and node.thread_binding is not None:
            blocks[str(node.thread_binding.thread_tag)] = node.loop_var
        elif isinstance(node, tirx.Bind) and "launch_thread_idx" in str(getattr(node.value, "op", "")):
            thread_zero[node.var] = tirx.const(0, node.var.dtype)

    def leave(node: Any) -> Any:
        if isinstance(node, tirx.Evaluate):
            return _rewrite(node.value, [blocks.get(f"blockIdx.{axis}", 0) for axis in "xyz"])
        if isinstance(node, tirx.IfThenElse) and node.else_case is None and _only_prints(node.then_case):
            # A buffer is printed by one chosen thread, and here there are no threads to choose from.
            return tirx.stmt_functor.substitute(node, thread_zero)
        return None

    kinds = ["tirx.For", "tirx.Bind", "tirx.IfThenElse", "tirx.Evaluate"]
    return func.with_body(tirx.stmt_functor.ir_transform(func.body, enter, leave, kinds))


def _callee(call: Any) -> str:
    args = list(getattr(call, "args", ()))
    return str(args[0].value) if args and isinstance(args[0], tirx.StringImm) else ""


def _only_prints(stmt: Any) -> bool:
    while isinstance(stmt, tirx.For | tirx.AttrStmt):
        stmt = stmt.body
    return isinstance(stmt, tirx.Evaluate) and _callee(stmt.value) == _PRINTF


def _rewrite(call: Any, block: list[Any]) -> Any:
    if not _callee(call).startswith("debug_print_"):
        return None
    _, message, *rest = call.args
    text = _HEAD + (": buffer=%s, index=%d," if len(rest) == 3 else ":" if rest else "")
    if rest:
        value, dtype = rest[-1], str(rest[-1].dtype)
        text += f" dtype={dtype} value=%f"
        rest[-1] = tirx.Cast("float64", tirx.Cast("float32", value) if "float" in dtype else value)
    printed = tirx.Evaluate(tirx.call_extern("int32", _PRINTF, text + "\n", message, *block, *rest))
    return tirx.AttrStmt(0, "pragma_import_c", tirx.StringImm(_PRELUDE), printed)
