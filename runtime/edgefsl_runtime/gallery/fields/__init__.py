"""Objects' own fields, such as a SKU or a price, which users know as `data`."""
