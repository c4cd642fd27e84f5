"""Reads the folders that trainers write, with one module for each library. It needs no Django."""
