"""OpenVINO as an engine, for int8 and 16-bit arithmetic on a CPU."""
