"""The archive format and its operations: backup and restore of an installation, pack and import of one study."""
