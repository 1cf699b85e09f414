"""Decoding applications and encoding what is published."""
