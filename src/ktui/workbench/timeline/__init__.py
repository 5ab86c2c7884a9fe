"""Opening, capturing, studying, comparing and exporting timelines."""
