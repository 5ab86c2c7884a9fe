"""The ranking of a sweep's trials."""
