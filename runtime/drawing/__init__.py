"""From a room of presences to a picture: framing, seating, decoding and compositing."""
