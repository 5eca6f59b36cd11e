"""From sources' and users' labels to each image's boxes."""
