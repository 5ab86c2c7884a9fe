"""The names that rocprofv3 gives a trace's files."""

import re

INDEX = "filenames.json"
WAVE_FILE = re.compile(r"se\d+_sm\d+_sl\d+_wv\d+\.json", re.IGNORECASE)
RAW_FILE = re.compile(
    r"(?P<stem>.*?)(?:_shader_engine_(?P<engine>\d{1,3})(?P<dispatch>_\d+)|_se(?P<old_engine>\d{1,3}))?\.att",
    re.IGNORECASE | re.DOTALL,
)
