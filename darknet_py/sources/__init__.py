"""Pictures, folders, videos and cameras as frames."""
