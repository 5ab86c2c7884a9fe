"""Files on any host: what they hold, editing and watching them, and ktui's own captures."""
