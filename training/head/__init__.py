"""The head beyond the face: hair, ears, neck, eyes and mouth, as seen or as guessed."""
