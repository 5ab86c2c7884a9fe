"""A contract for import-linter. Its own `acyclic_siblings` is about packages, and this is about modules."""

import graphlib

from importlinter import Contract, ContractCheck, output


class AcyclicModules(Contract):
    """Imports inside a function or under `TYPE_CHECKING` count too."""

    def check(self, graph, verbose):
        imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
        try:
            graphlib.TopologicalSorter(imports).prepare()
        except graphlib.CycleError as error:
            return ContractCheck(kept=False, metadata={"cycle": error.args[1]})
        return ContractCheck(kept=True)

    def render_broken_contract(self, check):
        output.print_error(" -> ".join(reversed(check.metadata["cycle"])))
