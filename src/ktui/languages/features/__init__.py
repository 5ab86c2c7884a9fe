"""What a language may add where ktui runs. Each interface works as it stands, for a language without it."""
