"""What a debugger prints."""
