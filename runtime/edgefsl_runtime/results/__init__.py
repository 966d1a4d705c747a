"""What recognition answers with: predictions, boxes and names."""
