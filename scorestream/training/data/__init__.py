"""Reading and screening the table of past loans."""
