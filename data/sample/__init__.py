"""The bundled sample, as package data."""
