"""Where `detect` puts its results: pictures, videos, label files, records and a window."""
