"""orient: PCA of the positions of each object's pixels."""
