"""An evaluation holds held-out predictions and their metrics, of a recipe, a model or another system."""
