"""Values that everything shares, their maths and their file formats."""
