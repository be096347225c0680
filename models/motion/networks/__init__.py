"""The motion networks in torch. Live commands run their exported graphs, and import nothing from here."""
