"""An evaluation holds held-out predictions of a recipe, a model or another system, and their metrics."""
