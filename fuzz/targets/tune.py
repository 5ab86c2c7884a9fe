"""What kernels print."""

from fuzz.target import Target
from ktui.analysis.print_grids import grids
from ktui.analysis.prints import PrintCollector
from ktui.storage.files import decode_text
from ktui.vendors.features.prints import PrintFormat
from ktui.vendors.registry import features

PRINTS = [
    b"msg='tile' BlockIdx=(0, 0, 0), ThreadIdx=(0, 0, 0): buffer=s, index=0, dtype=float value=0.5\n"
    b"msg='tile' BlockIdx=(0, 0, 0), ThreadIdx=(0, 0, 0): buffer=s, index=1, dtype=float value=1.5\n"
    b"msg='n' BlockIdx=(1, 0, 0), ThreadIdx=(3, 1, 0): dtype=int value=7\n"
    b"Device assert failed: too large\n  at k.py:12 in main\n",
    b"[AIV Block 0] x:\nDumpTensor: desc=1, addr=0, data_type=DT_FLOAT, position=UB\n[[1, 2],\n[3, -]]\n",
]


def _prints(data: bytes) -> None:
    collector = PrintCollector()
    collector.readers = [vendor.reader(collector) for vendor in features(PrintFormat)]
    collector.feed(decode_text(data).split("\n"))
    for group in collector.finish().groups:
        grids(group)


TARGETS = {
    "prints": Target(_prints, lambda: PRINTS),
}
