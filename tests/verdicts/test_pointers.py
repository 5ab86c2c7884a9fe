"""What a kernel writes through a bare address is neither held against it nor taken as checked."""

import pytest

from tests.verdicts.support import KERNELS, outcome, run

POINTER_KERNELS = """

@tilelang.jit
def scatter(n):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), table: T.Tensor((1,), T.ptr)):
        with T.Kernel(1, threads=64):
            y = T.make_tensor(table[0], (n,), "float32")
            T.copy(x, y)

    return main


@tilelang.jit
def store_at(n):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), address: T.int64):
        with T.Kernel(1, threads=64):
            y = T.make_tensor_from_addr(address, (n,), "float32")
            for i in T.Parallel(n):
                y[i] = x[i]

    return main


@tilelang.jit
def store_in_c():
    prelude = "__device__ void put(int64_t at, float value) { *(float*)at = value; }"

    @T.prim_func
    def main(x: T.Tensor((256,), "float32"), address: T.int64):
        with T.Kernel(256, threads=1, prelude=prelude) as block:
            T.call_extern("handle", "put", address + 4 * block, x[block])

    return main


@tilelang.jit
def gather(n):
    @T.prim_func
    def main(table: T.Tensor((1,), T.ptr), y: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=64):
            x = T.make_tensor(table[0], (n,), "float32")
            T.copy(x, y)

    return main


@tilelang.jit
def through_own_address(n):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32")):
        with T.Kernel(1, threads=64):
            alias = T.make_tensor(T.address_of(y[0]), (n,), "float32")
            for i in T.Parallel(n):
                alias[i] = x[i]

    return main


@tilelang.jit
def copy_twice(n):
    @T.prim_func
    def main(x: T.Tensor((n,), "float32"), y: T.Tensor((n,), "float32"), table: T.Tensor((1,), T.ptr)):
        with T.Kernel(1, threads=64):
            other = T.make_tensor(table[0], (n,), "float32")
            for i in T.Parallel(n):
                y[i] = x[i]
                other[i] = x[i]

    return main


def table_of(tensor):
    return torch.tensor([tensor.data_ptr()], device="cuda")


y = torch.zeros_like(x)
"""
CHECK = "torch.testing.assert_close(y, x)"


@pytest.mark.parametrize(
    "launch",
    [
        "scatter(256)(x, table_of(y))",
        "store_at(256)(x, y.data_ptr())",
        "store_in_c()(x, y.data_ptr())",
        "shift(256, 0.0)(x.data_ptr(), y.data_ptr())",
        "copy_twice(256)(x, x.clone(), table_of(y))",
    ],
)
def test_a_stubbed_write_through_a_pointer_stops_the_script_before_its_check(bench, tmp_path, launch):
    build = run(bench, tmp_path, launch, CHECK, head=KERNELS + POINTER_KERNELS)
    assert (outcome(build), build.error) == (("unchecked", 3), None)
    assert "memory that is none of its arguments" in build.stopped


@pytest.mark.parametrize("launch", ["gather(256)(table_of(x), y)", "through_own_address(256)(x, y)"])
def test_a_pointer_that_is_only_read_or_leads_to_an_argument_stops_nothing(bench, tmp_path, launch):
    build = run(bench, tmp_path, launch, CHECK, "print('the end')", head=KERNELS + POINTER_KERNELS)
    assert (build.error, build.stopped) == (None, "") and "the end" in build.output


def test_one_program_under_two_execution_backends_is_no_check_of_itself(bench, tmp_path):
    body = """
        program = scale.get_tir(256)
        first, second = (tilelang.compile(program, [-1], backend) for backend in ("cython", "tvm_ffi"))
        torch.testing.assert_close(first(x), second(x))
    """
    assert outcome(run(bench, tmp_path, body)) == ("unchecked", "unchecked", 0)


@pytest.mark.gpu
def test_a_kernel_that_also_writes_through_a_pointer_is_partial(bench, tmp_path):
    launch = "z = torch.zeros_like(x)\ncopy_twice(256)(x, y, table_of(z))"
    build = run(bench, tmp_path, launch, CHECK, head=KERNELS + POINTER_KERNELS, device="0")
    assert outcome(build) == ("partial", 0) and "through a pointer" in build.kernels[0].check.left_out[0]
