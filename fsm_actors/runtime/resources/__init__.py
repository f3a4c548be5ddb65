"""Resources: units that actors queue for and hold."""
