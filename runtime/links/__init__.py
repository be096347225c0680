"""Links to other programs: their trackers as sources, and our avatar as their input."""
