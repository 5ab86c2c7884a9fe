"""Runs a user's script and watches its kernels. All contact with TileLang's internals is here."""
