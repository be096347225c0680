"""One participant's side of a call, which is a performance like any other."""
