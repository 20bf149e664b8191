"""Face PAD: detection, input checks, models, attack simulation, score fusion and the recipe."""
