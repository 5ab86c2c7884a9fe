import ast
import inspect
import marshal
from dataclasses import dataclass

import toylang

from ktui.model.kernel import Binary
from ktui.model.run_events import Built, Lowered, Printout
from ktui.worker.run.adapter.kernel import HostKernel, Recipe
from ktui.worker.run.adapter.outline import HostParameter, Outline
from ktui.worker.run.frontend import Frontend
from ktui.worker.run.patching import wrap


@dataclass(eq=False, kw_only=True)
class ToyKernel(HostKernel):
    language = "toylang"

    toy: toylang.Function
    constants: dict

    def program_text(self):
        return f"{inspect.getsource(self.toy.python)}{self.constants}"

    def lower(self, compilation):
        tree = toylang.parse(self.toy)
        for one in toylang.PASSES:
            compilation.pass_started(one.__name__, _printout(tree))
            tree = one(tree, self.constants)
            compilation.pass_finished(0.0, _printout(tree))
        compilation.lowered(Lowered(_printout(tree), symbols=(self.name,)))

    def build(self, backend, compilation):
        code = toylang.compile_source(compilation.edited(self.source))
        compilation.built(Built(Binary(marshal.dumps(code), ".toy", "toycc")))

    def build_for_device(self, backend, compilation):
        raise RuntimeError("Toylang runs on no device.")

    def preview(self, progress):
        return toylang.launcher(
            toylang.compile_source(toylang.lower(self.toy, self.constants)), self.constants
        )


def _printout(tree):
    lines = tuple((row, statement.lineno) for row, statement in enumerate(tree.body, 1))
    return Printout(ast.unparse(tree), lines, "python")


class ToyFrontend(Frontend):
    version = toylang.__version__

    def install(self, run):
        def launch(_, function, *tensors, **constants):
            code = function.python.__code__
            defaults = function.python.__kwdefaults__
            parameters = tuple(
                HostParameter(
                    name, str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), output=True
                )
                for name, tensor in zip(code.co_varnames[1:], tensors, strict=False)
            )
            outline = Outline(code.co_filename, code.co_firstlineno, parameters)
            chosen = defaults | constants | run.overrides_for(code.co_name, defaults)

            def make(changes):
                recipe = Recipe("toylang", code.co_name, chosen | changes, make)
                target = run.request.default_target
                return ToyKernel(
                    code.co_name, target, outline, (), recipe, toy=function, constants=chosen | changes
                )

            run.launches(run.add(make({})), *tensors)

        wrap(toylang.Function, "__call__", launch)
        run.kernel_types.append(toylang.Function)


FRONTEND = ToyFrontend
