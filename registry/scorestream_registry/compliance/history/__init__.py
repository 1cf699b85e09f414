"""Everything on record about an application, and what follows from it."""
