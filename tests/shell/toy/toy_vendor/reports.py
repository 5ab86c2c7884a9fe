from ktui.model.report import Details, Launch, Report
from ktui.vendors.features.reports import Reports


class ToyReports(Reports):
    def recognises(self, probe):
        return probe.head.startswith(b"TOY PROFILE\n")

    def read(self, file, metrics, task):
        rows = [line.split() for line in file.host.read(file.probe.path).data.decode().splitlines()[1:]]
        launches = tuple(Launch(index, name, duration_ns=float(ns)) for index, (name, ns) in enumerate(rows))
        return Report(file.location, "toy", "a toy stopwatch", launches)

    def details(self, file, indices, disassemble, task):
        return ((index, Details()) for index in indices)


FEATURE = ToyReports
