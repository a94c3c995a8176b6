"""Read JSON and JSON Lines, in each of the shapes that pandas writes."""
