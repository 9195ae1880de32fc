"""The clients that product code calls."""
