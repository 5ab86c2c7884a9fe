"""What a language's kernels print."""

from ktui.analysis.correctness.prints import LineReader, PrintCollector
from ktui.languages.features.feature import LanguageFeature


class LanguagePrints(LanguageFeature):
    module = "prints"

    marker = ""
    """A pattern that finds a line of this format in a log."""

    def reader(self, collector: PrintCollector) -> LineReader:
        """Returns the reader for one log."""
        return lambda _: False
