"""From a recipe and a table to a trained classifier, and what can be asked of one."""
