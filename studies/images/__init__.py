"""Import of image directories, and storage of the images that raters see."""
