"""What tells msprof's tables from other files."""

import re

TASK_TABLE = re.compile(r"(?:op_summary|kernel_details).*\.csv", re.IGNORECASE)
OPERATOR_TABLE = re.compile(
    r"(?:OpBasicInfo|PipeUtilization|ArithmeticUtilization|Memory(?:L0|UB)?|L2Cache|ResourceConflictRatio)"
    r"(?:_\d+)?\.csv",
    re.IGNORECASE,
)
HEADER = re.compile(
    r"^(?=.*Name\b)(?=.*Duration *[(\uff08] *[uµμ]s)"
    r"(?=.*(?:Block[ _]*(?:Dim|Num)|Accelerator[ _]*Core|Task[ _]*Type))"
    r"|^[\" ]*(?:block[ _]id[\" ]*[,;\t][\" ]*sub[ _]block[ _]id|aic[ _]time *[(\uff08])",
    re.MULTILINE | re.IGNORECASE,
)
