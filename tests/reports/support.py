"""Stand-ins for the profilers, which need a device, and launches made to order."""

import json
import sys
from pathlib import Path

from ktui.model.report import Launch
from tests.support.needs import SAMPLES

DATA = Path(__file__).parent / "data"
BEFORE, AFTER = (SAMPLES / "profile" / f"{name}.ktui-profile" for name in ("before", "after"))
OWN_FAULTS = {
    "pick_field": "uncoalesced",
    "row_sums": "bank-conflicts",
    "rotate": "local-memory",
    "relax": "divergence",
    "reverse": "low-occupancy",
    "product": "unused-tensor-cores",
}

NSYS_TABLE = """\
Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Reg/Trd,StcSMem (MB),Bytes (MB),Device,Strm,Name
100,661398,123,,,,,,,,,4.194,NVIDIA L4 (0),13,[CUDA memcpy Host-to-Device]
900000,7072,128,4096,1,1,256,1,1,16,0.000,,NVIDIA L4 (0),13,"void scale<float>(float *, int)"
990000,1500,129,8,2,1,64,1,1,32,0.025,,NVIDIA L4 (0),13,add
"""

_NCU = """#!{python}
import json, shutil, sys, time
from pathlib import Path
if sys.argv[1] == "--version":
    print("NVIDIA (R) Nsight Compute Command Line Profiler\\nVersion 2025.3.1.0 (build 1)")
    sys.exit()
here = Path(__file__).parent
with open(here / "calls", "a") as calls:
    print(json.dumps(sys.argv[1:]), file=calls)
step = json.loads((here / "plan").read_text())["deep" if "--kernel-id" in sys.argv else "scan"]
print(step.get("say", '==PROF== Profiling "gather" - 0: 0%....100% - 10 passes'), flush=True)
time.sleep(step.get("sleep", 0))
if "report" in step:
    shutil.copy(step["report"], sys.argv[sys.argv.index("-o") + 1] + ".ncu-rep")
sys.exit(step.get("status", 0))
"""


class RecordedNcu:
    """Answers each stage with recorded output and a recorded report."""

    def __init__(self, folder):
        self.folder = folder
        self.path = folder / "ncu"
        self.path.write_text(_NCU.format(python=sys.executable))
        self.path.chmod(0o755)

    def plan(self, scan, deep=None):
        (self.folder / "plan").write_text(json.dumps({"scan": scan, "deep": deep or scan}, default=str))
        (self.folder / "calls").write_text("")

    @property
    def calls(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


def after(argv, flag):
    return argv[argv.index(flag) + 1]


def launch(index=0, name="kernel", duration_ns=100_000, **fields):
    known = {key: fields.pop(key) for key in list(fields) if key in Launch.__dataclass_fields__}
    return Launch(index, name, duration_ns=duration_ns, figures=fields, **{"warp_size": 32, **known})
