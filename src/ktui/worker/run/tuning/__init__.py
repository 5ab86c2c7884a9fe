"""The processes of a sweep."""
