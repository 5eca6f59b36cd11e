"""Classifiers of images and crops, and the detector that one makes with region proposals."""
