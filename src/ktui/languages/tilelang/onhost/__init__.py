"""What runs inside the script's process. Only `runtimes` loads without TileLang."""
