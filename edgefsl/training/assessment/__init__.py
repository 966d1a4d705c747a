"""What is measured of a model: by epoch, for the device, and beside its preset."""
