"""The warm-up of geometries with curved parts."""
