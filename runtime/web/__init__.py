"""Browser guests: the page, and the seat that the host keeps for each."""
