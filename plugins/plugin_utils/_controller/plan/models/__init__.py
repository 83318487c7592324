"""The plan for each model, and what follows from there being several."""
