"""Django forms of the staff pages."""
