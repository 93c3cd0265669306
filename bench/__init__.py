"""Measures cox against its peers. Run it as `./dev bench`."""
