from ktui.agent.registry import ToolRegistry as ToolRegistry
from ktui.agent.tools import workbench_tools as workbench_tools
from ktui.analysis.reports.findings import register_analyzer as register_analyzer
from ktui.analysis.reports.findings import unregister_analyzer as unregister_analyzer
from ktui.api.history import History as History
from ktui.api.results import Binary as Binary
from ktui.api.results import Build as Build
from ktui.api.results import Comparison as Comparison
from ktui.api.results import Diff as Diff
from ktui.api.results import Report as Report
from ktui.api.results import Sweep as Sweep
from ktui.api.results import Trace as Trace
from ktui.api.workbench import Workbench as Workbench
from ktui.api.workbench import connect as connect
from ktui.api.workbench import load_config as load_config
from ktui.config import Config as Config
from ktui.model.errors import InputError as InputError
from ktui.model.errors import KtuiError as KtuiError
from ktui.model.errors import SubjectError as SubjectError
from ktui.model.errors import UnavailableError as UnavailableError
from ktui.model.finding import Finding as Finding
from ktui.model.report import Launch as Launch

__version__: str
