"""The one fitting loop, the episodes that it draws from, and the folder that it leaves."""
