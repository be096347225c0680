"""Writing files safely, and the avatar and recording formats."""
