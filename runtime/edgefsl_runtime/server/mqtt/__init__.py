"""Events, states and gallery sync over MQTT."""
