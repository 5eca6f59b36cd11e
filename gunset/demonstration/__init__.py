"""The whole job, offline, on drawn pictures or on the user's own dataset."""
