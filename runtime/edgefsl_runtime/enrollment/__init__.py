"""From pictures of an object to class weights, in NumPy."""
