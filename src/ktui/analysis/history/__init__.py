"""What a subject's versions say when they are seen together."""
