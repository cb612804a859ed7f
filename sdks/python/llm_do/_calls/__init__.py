"""Calling a function as a tool. A project's interpreter and the library both do that."""
