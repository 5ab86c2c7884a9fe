"""What a language or a vendor implements inside the script's process."""
