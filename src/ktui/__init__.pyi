from ktui.agent.registry import ToolRegistry as ToolRegistry
from ktui.agent.tools import workbench_tools as workbench_tools
from ktui.analysis.findings import register_analyzer as register_analyzer
from ktui.analysis.findings import unregister_analyzer as unregister_analyzer
from ktui.config import Config as Config
from ktui.model.errors import InputError as InputError
from ktui.model.errors import KtuiError as KtuiError
from ktui.model.errors import SubjectError as SubjectError
from ktui.model.errors import UnavailableError as UnavailableError
from ktui.model.finding import Finding as Finding
from ktui.model.report import Launch as Launch
from ktui.workbench.api.results import Binary as Binary
from ktui.workbench.api.results import Build as Build
from ktui.workbench.api.results import Diff as Diff
from ktui.workbench.api.results import Report as Report
from ktui.workbench.api.results import Sweep as Sweep
from ktui.workbench.api.results import Trace as Trace
from ktui.workbench.api.workbench import Workbench as Workbench
from ktui.workbench.api.workbench import connect as connect
from ktui.workbench.api.workbench import load_config as load_config

__version__: str
