"""The networks of the learnt finders. Each takes a picture, and gives boxes with scores."""
