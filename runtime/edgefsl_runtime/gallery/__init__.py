"""The gallery file and its history."""
