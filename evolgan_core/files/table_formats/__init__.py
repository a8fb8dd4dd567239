"""One reader per table format. Other packages use them through `evolgan_core.files.tables`."""
