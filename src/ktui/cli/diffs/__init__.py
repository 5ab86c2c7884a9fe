"""`ktui diff`, for each kind of file."""
