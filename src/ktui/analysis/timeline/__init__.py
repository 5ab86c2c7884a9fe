"""Reading, measuring and comparing timelines, whatever made them."""
