"""The folder that `install` puts on `sys.path`. Until then, nothing here shadows anything."""
