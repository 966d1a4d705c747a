"""One gallery on many devices, kept alike through an MQTT broker."""
