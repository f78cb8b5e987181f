"""Seeded scenes, flights through them, and a panoramic renderer."""
