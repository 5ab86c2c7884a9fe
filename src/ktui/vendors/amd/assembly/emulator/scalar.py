"""Scalar instructions."""

import math
import re
from collections.abc import Callable

from ktui.vendors.amd.assembly.emulator import operations as ops
from ktui.vendors.amd.assembly.emulator.state import gathered, spread
from ktui.vendors.amd.assembly.emulator.step import Step, UnsupportedError
from ktui.vendors.amd.assembly.emulator.values import ONE, ZERO, Value, constant
from ktui.vendors.amd.isa import Instruction
from ktui.vendors.amd.isa.registers import EXEC, SCC

Handler = Callable[[Step, Instruction], None]

_COMPARE = re.compile(r"cmp(k?)_(eq|lg|lt|le|gt|ge)_([iu]32|u64|f32)")
_BITWISE = re.compile(rf"({'|'.join(ops.BITWISE)})_(saveexec_|wrexec_)?b(32|64)")
_SHIFT_ADD = re.compile(r"lshl([1-4])_add_u32")
_CLUSTER_ID = ("hwreg(HW_REG_IB_STS2,6,4)", "hwreg(HW_REG_WAVE_IB_STS2,6,4)")


def scalar_handler(name: str) -> Handler | None:
    """`name` is without its `s_`."""
    if name in _HANDLERS:
        return _HANDLERS[name]
    if match := _COMPARE.fullmatch(name):
        return _comparison(match[2], match[3], immediate=bool(match[1]))
    if match := _BITWISE.fullmatch(name):
        return _bitwise(match[1], match[2], int(match[3]) // 32)
    if match := _SHIFT_ADD.fullmatch(name):
        return _shift_add(constant(int(match[1])))
    if name in ops.WORDS:
        return _word(name)
    return _pair(ops.PAIRS[name]) if name in ops.PAIRS else None


def _wants_scc(step: Step) -> bool:
    return bool((step.needed & step.code.decoded.effects[step.index].writes) >> SCC & 1)


def _set_nonzero(step: Step, *words: Value) -> None:
    if _wants_scc(step):
        step.set(SCC, ops.nonzero(words[0] if len(words) == 1 else ops.bit_or(*words)))


def _word(name: str) -> Handler:
    operation, test = ops.WORDS[name], {"min": "lt", "max": "gt"}.get(name[:3])

    def run(step: Step, instruction: Instruction) -> None:
        target, *operands = instruction.operands
        sources = [step.read(operand) for operand in (*operands, *([target] if "mac" in name else []))]
        result = operation(*sources)
        if test and _wants_scc(step):
            step.set(SCC, ops.COMPARISONS[name[-3:]][test](*sources))
        else:
            _set_nonzero(step, result)
        step.write(target, result)

    return run


def _pair(operation: Callable[..., ops.Pair]) -> Handler:
    def run(step: Step, instruction: Instruction) -> None:
        result = operation(*map(step.read_pair, instruction.operands[1:]))
        _set_nonzero(step, *result)
        step.write(instruction.operands[0], *result)

    return run


def _bitwise(name: str, exec_use: str | None, size: int) -> Handler:
    def combine(step: Step, a: Value, b: Value, is_exec: bool) -> Value:
        result = ops.WORDS[f"{name}_b32"](a, b)
        if result.data is None and (is_exec or a.worlds is not None or b.worlds is not None):
            worlds = ops.BITWISE[name](spread(a, step.index), spread(b, ~step.index << 20))
            return gathered(worlds, result, result.why)
        return result

    def run(step: Step, instruction: Instruction) -> None:
        target, first, *rest = instruction.operands
        second = [step.state.read(EXEC + n) if exec_use else step.read(rest[0], n) for n in range(size)]
        is_exec = bool(exec_use) or target.first in (EXEC, EXEC + 1)
        result = [combine(step, step.read(first, n), second[n], is_exec) for n in range(size)]
        _set_nonzero(step, *result)
        step.write(target, *(second if exec_use == "saveexec_" else result))
        for word, value in enumerate(result if exec_use else ()):
            step.set(EXEC + word, value)

    return run


def _not(step: Step, instruction: Instruction) -> None:
    target, source = instruction.operands
    _bitwise("nor", None, target.size)(step, instruction._replace(operands=(target, source, source)))


def _comparison(test: str, kind: str, immediate: bool) -> Handler:
    def run(step: Step, instruction: Instruction) -> None:
        first, second = instruction.operands
        if kind == "u64":
            step.set(SCC, ops.compare_wide(test, False, step.read_pair(first), step.read_pair(second)))
            return
        other = step.read(second)
        if immediate:
            other = ops.extend(other, 16) if kind == "i32" else ops.field(other, 0, 16)
        step.set(SCC, ops.COMPARISONS[kind][test](step.read(first), other))

    return run


def _sum(subtracts: bool, flag: str, chained: bool = False) -> Handler:
    operation = ops.subtract if subtracts else ops.add

    def run(step: Step, instruction: Instruction) -> None:
        target, *operands = instruction.operands
        a, b = (step.read(operand) for operand in (operands if len(operands) > 1 else instruction.operands))
        b = b if len(operands) > 1 else ops.extend(b, 16)
        extra = step.state.read(SCC) if chained else ZERO
        result = operation(operation(a, b), extra) if chained else operation(a, b)
        if _wants_scc(step):
            if flag == "overflow":
                step.set(SCC, ops.overflow(a, ops.invert(b) if subtracts else b, result))
            else:
                step.set(SCC, (ops.borrow if subtracts else ops.carry)(a, b, extra))
        step.write(target, result)

    return run


def _shift_add(count: Value) -> Handler:
    def run(step: Step, instruction: Instruction) -> None:
        a, b = map(step.read, instruction.operands[1:])
        low, high = ops.add_wide(ops.PAIRS["lshl_b64"]((a, ZERO), (count, ZERO)), (b, ZERO))
        step.set(SCC, ops.nonzero(high))
        step.write(instruction.operands[0], low)

    return run


def _select(step: Step, instruction: Instruction) -> None:
    target, chosen, *rest = instruction.operands
    test, otherwise = step.state.read(SCC), rest[0] if rest else target
    step.write(
        target, *[ops.select(test, step.read(chosen, n), step.read(otherwise, n)) for n in range(target.size)]
    )


def _move_immediate(step: Step, instruction: Instruction) -> None:
    target, source = instruction.operands
    value = ops.extend(step.read(source), 16)
    step.write(target, ops.multiply(step.read(target), value) if "mulk" in instruction.name else value)


def _extract(step: Step, instruction: Instruction) -> None:
    target, source, packed = instruction.operands
    spec, kind = step.read(packed), instruction.name[-3:]
    start, bits = ops.field(spec, 0, 5), ops.field(spec, 16, 7)
    if kind in ("u32", "i32"):
        result = [ops.WORDS[f"bfe_{kind}"](step.read(source), start, bits)]
    elif spec.formula == 32 << 16:
        result = list(ops.widen(step.read(source), kind == "i64"))
    elif kind == "u64":
        shifted = ops.PAIRS["lshr_b64"](step.read_pair(source), (ops.field(spec, 0, 6), ZERO))
        result = list(map(ops.bit_and, shifted, ops.PAIRS["bfm_b64"]((bits, ZERO), (ZERO, ZERO))))
    else:
        raise UnsupportedError
    _set_nonzero(step, *result)
    step.write(target, *result)


def _set_bit(step: Step, instruction: Instruction) -> None:
    target, position = instruction.operands
    bit, old = ops.shift_left(ONE, step.read(position)), step.read(target)
    step.write(
        target, ops.bit_or(old, bit) if "bitset1" in instruction.name else ops.bit_and(old, ops.invert(bit))
    )


def _test_bit(step: Step, instruction: Instruction) -> None:
    value, position = map(step.read, instruction.operands)
    bit = ops.field(value, position, 1)
    step.set(SCC, bit if "bitcmp1" in instruction.name else ops.bit_xor(bit, ONE))


def _get_register(step: Step, instruction: Instruction) -> None:
    """Only the test for being in a cluster has an answer."""
    if instruction.operands[1].text not in _CLUSTER_ID:
        raise UnsupportedError
    step.write(instruction.operands[0], constant(math.prod(step.code.launch.cluster) > 1))


_HANDLERS: dict[str, Handler] = {
    "add_u32": _sum(False, "carry"),
    "sub_u32": _sum(True, "carry"),
    "addc_u32": _sum(False, "carry", chained=True),
    "subb_u32": _sum(True, "carry", chained=True),
    "add_i32": _sum(False, "overflow"),
    "addk_i32": _sum(False, "overflow"),
    "sub_i32": _sum(True, "overflow"),
    "getreg_b32": _get_register,
    **dict.fromkeys(("not_b32", "not_b64"), _not),
    **dict.fromkeys(("cselect_b32", "cselect_b64", "cmov_b32", "cmov_b64"), _select),
    **dict.fromkeys(("movk_i32", "mulk_i32"), _move_immediate),
    **dict.fromkeys(("bfe_u32", "bfe_i32", "bfe_u64", "bfe_i64"), _extract),
    **dict.fromkeys(("bitset0_b32", "bitset1_b32"), _set_bit),
    **dict.fromkeys(("bitcmp0_b32", "bitcmp1_b32"), _test_bit),
}
