"""The study notebooks, as package data."""
