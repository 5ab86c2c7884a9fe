"""The worker's processes, and the wire between them and ktui."""
