"""Gives `T.print` a form that the CPU preview can run, with the text that a GPU would print."""

from typing import Any

from tilelang import tvm

tirx = tvm.tirx

_HEAD = "msg='%s' BlockIdx=(%d, %d, %d), ThreadIdx=(0, 0, 0)"


def as_printf(func: Any) -> Any:
    blocks: dict[str, Any] = {}

    def note_block(node: Any) -> None:
        if isinstance(node, tirx.For) and node.thread_binding is not None:
            blocks[str(node.thread_binding.thread_tag)] = node.loop_var

    def rewrite(stmt: Any) -> Any:
        args = list(getattr(stmt.value, "args", ())) if isinstance(stmt, tirx.Evaluate) else []
        if not (args and isinstance(args[0], tirx.StringImm) and args[0].value.startswith("debug_print_")):
            return None
        message, *rest = args[1:]
        text = _HEAD + (": buffer=%s, index=%d," if len(rest) == 3 else ":" if rest else "")
        if rest:
            text += f" dtype={rest[-1].dtype} value=%f"
            rest[-1] = tirx.Cast(
                "float64", tirx.Cast("float32", rest[-1]) if "float" in str(rest[-1].dtype) else rest[-1]
            )
        block = [blocks.get(f"blockIdx.{axis}", 0) for axis in "xyz"]
        return tirx.Evaluate(
            tirx.call_extern("int32", "__builtin_printf", text + "\\n", message, *block, *rest)
        )

    return func.with_body(
        tirx.stmt_functor.ir_transform(func.body, note_block, rewrite, ["tirx.For", "tirx.Evaluate"])
    )
