"""The whole job on a rendered conveyor belt, with no camera."""
