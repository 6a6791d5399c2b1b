"""Satellite products: metadata in, descriptions of bands out. No pixel is read here."""
