"""Turns a user's Python into IR. Shared by the dialects, and names none of them."""
