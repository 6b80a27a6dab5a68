"""DarknetGraph as an engine, on any device."""
