"""With no device, tensors on the host and on the device mix only where a device lets them."""

import pytest

from ktui.workbench.correctness.runs import run_script
from tests.support.triton_scripts import write
from tests.verdicts.support import outcome, run

BODY = """
    import io

    out, host = scale(256)(x), x.cpu() * 2
    square, host_square = out.view(16, 16), host.view(16, 16)
    four = torch.tensor(4, device="cuda")
    torch.save(host, saved := io.BytesIO())
    saved.seek(0)

    class Double(torch.autograd.Function):
        forward = backward = staticmethod(lambda _, values: scale(256)(values.detach().contiguous()))

    def gradient(device):
        leaf = torch.ones(256, device=device, requires_grad=True)
        Double.apply(leaf.cuda()).sum().backward()
        return leaf.grad

    refused = [
        *(f"out {sign} host" for sign in "+ - * / ** == != < <= > >= @".split()),
        *(
            f"torch.{name}(out, host)"
            for name in "equal allclose isclose maximum minimum dot testing.assert_close".split()
        ),
        "(out + 1).add_(host)",
        "torch.where(out > 0, out, host)",
        "out.masked_fill(host > 0, 0)",
        "torch.cat([out, host])",
        "torch.stack([out, host])",
        "out.gather(0, torch.arange(4))",
        "torch.mm(square, host_square)",
        "torch.bmm(square[None], host_square[None])",
        "torch.addmm(square, square, host_square)",
        "torch.einsum('ij,jk->ik', square, host_square)",
        "torch.nn.Linear(256, 4)(out)",
        "torch.nn.LayerNorm(256)(out)",
        "F.cosine_similarity(out, host, 0)",
        "F.mse_loss(out, host)",
        "torch.ones(256, device=out.device) + host",
        "torch.arange(four) + out[:4]",
        "out.numpy()",
        "np.asarray(out)",
    ]
    allowed = [
        "out + host.sum()",
        "out[torch.arange(4)]",
        "out.clone().copy_(host) + out",
        "(host.clone().copy_(out) + host).numpy()",
        "host.clone().to(out) + out",
        "torch.as_tensor(host.clone(), device='cuda') + out",
        "torch.tensor([out[0], out[1]]) + host[:2]",
        "torch.from_numpy(host.numpy()).to(out.device) + out",
        "torch.ones(256, device=torch.from_numpy(np.ones(2)).device) + host",
        "torch.ones(256, device=torch.linspace(0, 1, 2).device) + host",
        "torch.empty_like(out, device='cpu').copy_(out).numpy()",
        "out.to(host).numpy()",
        "out.type(torch.FloatTensor).numpy()",
        "host.type_as(out) + out",
        "out.numpy(force=True)",
        "torch.nn.Linear(256, 4).cuda()(out)",
        "torch.cat([torch.empty(0).cuda(), out])",
        "torch.testing.assert_close(out, host, check_device=False)",
        "torch.arange(four).numpy()",
        "torch.full((4,), out[0]) + host[:4]",
        "torch.tril_indices(four, four).numpy()",
        "host.repeat(four).numpy()",
        "host.add(host, alpha=four).numpy()",
        "torch.allclose(out.cpu(), host, atol=out.max())",
        "torch.isclose(out.cpu(), host, 1e-3, out.max())",
        "gradient('cpu').numpy()",
        "gradient('cpu') + host",
        "out.clone().to(gradient('cpu').device).numpy()",
        "host.to(gradient('cuda')) + out",
        "host.type_as(other=out) + out",
        "out.clone().type_as(torch.FloatTensor(2)) + host",
        "torch.ones(256, device=torch.FloatTensor(2).device) + host",
        "out.type(host.type()).numpy()",
        "torch.nn.Linear(256, 4).to(out)(out)",
        "torch.load(saved, map_location='cuda') + out",
    ]
    for text in refused + allowed:
        try:
            eval(text)
        except (RuntimeError, TypeError, AssertionError) as error:
            if text in allowed or "device" not in str(error):
                print(text, "raises", error)
        else:
            if text in refused:
                print(text, "is let through")
    assert torch.allclose(out, host)
"""


@pytest.mark.parametrize("device", ["cpu", pytest.param("0", marks=pytest.mark.gpu)])
def test_a_call_that_mixes_the_two_is_refused(bench, tmp_path, device):
    build = run(bench, tmp_path, BODY, device=device)
    assert [line for line in build.output.splitlines() if " raises " in line or "let through" in line] == []
    assert outcome(build) == ("partial", 1) and "device" in build.error.message


PINNED = """
    @triton.jit
    def copy(x, out):
        tl.store(out + tl.arange(0, 8), tl.load(x + tl.arange(0, 8)))

    x, out = torch.rand(8), torch.empty(8, device="cuda")
    copy[(1,)](x.pin_memory(), out)
    assert torch.equal(out.cpu(), x)
    print("launched")
    copy[(1,)](x, out)
"""


def test_triton_takes_a_hosts_tensor_only_if_it_is_pinned(bench, tmp_path):
    build = run_script(bench, write(tmp_path, PINNED, device="cpu"), passes=False, binaries=False)
    assert "launched" in build.output and "input x is not on the device" in build.kernels[0].error.message
