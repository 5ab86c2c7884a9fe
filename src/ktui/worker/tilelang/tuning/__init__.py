"""Extensions of a script run that explain a wrong kernel and sweep its arguments."""
