"""Helpers for pydantic-ai toolsets."""
