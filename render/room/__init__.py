"""Draws what surrounds people on a screen: furniture, floor and name tags."""
