"""Small jobs that ktui asks of a host."""
