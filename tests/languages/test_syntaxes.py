from ktui.analysis.passes.steps import steps_of
from ktui.model.kernel import Kernel
from ktui.model.run_events import PassFinished, PassStarted, Printout
from ktui.workbench.kernel.kernel_events import KernelEvents
from ktui.workbench.passes.queries import step_diff


def test_no_diff_crosses_from_one_ir_to_another():
    events = KernelEvents(Kernel(0, "k", "sm_90a", language="not installed"))
    events.take(PassStarted(0, "translate", Printout("shared\nhigh", syntax="high")))
    events.take(PassFinished(0, 0.1, Printout("shared\nlow", syntax="low")))
    events.take(PassStarted(0, "fold", None))
    events.take(PassFinished(0, 0.1, Printout("shared\nfolded", syntax="low")))
    _, translate, fold = steps_of(events.kernel)
    assert (translate.added, translate.removed, fold.added, fold.removed) == (2, 0, 1, 1)
    assert "high" not in step_diff(translate) and "+shared" in step_diff(translate)
