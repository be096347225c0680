"""Sound from files and microphones, and to speakers."""
