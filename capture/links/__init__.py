"""Phones and other programs that send a face or a body, and the files that they save."""
