"""One interface per thing that a vendor may be able to do."""
