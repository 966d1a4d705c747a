"""The page, the HTTP API and MQTT, around one running recogniser."""
