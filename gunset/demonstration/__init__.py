"""The whole job, offline, on drawn images or on the user's own dataset."""
