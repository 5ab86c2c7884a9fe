from dataclasses import replace

from ktui.workbench.kernel.building import build_script
from tests.project.support import subject, write_project

OPS = """
def body(x: torch.Tensor, factor: float) -> torch.Tensor:
    assert x.is_cuda and x.device.type == "cuda"
    return mylib.kernels.scale(x.numel(), factor)(x)

anywhere = torch.library.custom_op("mine::anywhere", body, mutates_args=())
anywhere.register_fake(lambda x, factor: torch.empty_like(x))
anywhere.register_autograd(lambda ctx, grad: (anywhere(grad.contiguous(), 3.0), None))
only_cuda = torch.library.custom_op("mine::only_cuda", body, mutates_args=(), device_types="cuda")
library = torch.library.Library("mine", "FRAGMENT")
library.define("plain(Tensor x, float factor) -> Tensor")
library.impl("plain", body, "CUDA")

class Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, factor):
        return body(x, factor)
    @staticmethod
    def backward(ctx, grad):
        return body(grad.contiguous(), 3.0), None

@pytest.mark.parametrize("op", [anywhere, only_cuda, torch.ops.mine.plain, Function.apply])
def test_forward(op):
    x = torch.randn(SIZE, device="cuda")
    torch.testing.assert_close(op(x, 2.0), x * 2)

@pytest.mark.parametrize("op", [anywhere, Function.apply])
def test_backward(op):
    x, grad = torch.randn(SIZE, device="cuda", requires_grad=True), torch.randn(SIZE, device="cuda")
    op(x, 2.0).backward(grad)
    torch.testing.assert_close(x.grad, grad * 3)
"""
KERNELS_OF_EACH = [(0,)] * 4 + [(0, 1)] * 2


def ops(bench, folder, size):
    write_project(folder, test_ops=OPS.replace("SIZE", str(size)))
    return replace(subject(bench, folder, "tests/test_ops.py"), device="cpu")


def test_an_ops_code_for_the_device_runs_and_is_checked(bench, tmp_path):
    build = build_script(bench, ops(bench, tmp_path, 128), run=True, binaries=False, passes=False)
    assert [(case.outcome, case.kernels) for case in build.cases] == [("passed", k) for k in KERNELS_OF_EACH]


def test_tensors_without_values_reach_it_too_and_not_its_fake(bench, tmp_path):
    build = build_script(bench, ops(bench, tmp_path, 2**20), binaries=False, passes=False)
    assert [case.kernels for case in build.cases] == KERNELS_OF_EACH and not build.failed
