"""Every version of a subject that was run: keeping, listing, comparing and restoring them."""
