"""HIP is compiled by hipcc."""

from ktui.languages.cuda.programs import CudaPrograms
from ktui.vendors.amd.tools import HIPCC


class HipPrograms(CudaPrograms):
    compiler = HIPCC
    runtime = "hip"


FEATURE = HipPrograms
