"""Why a kernel is wrong: diagnoses, prints, sanitizers and the tolerance model."""
