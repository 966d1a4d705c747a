"""Telling an object that is waved before a fixed camera from the room and the hand."""
