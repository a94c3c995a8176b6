"""From cells to the arrays of the engine. One reader serves training, evaluation and prediction alike."""
