"""What an applicant would have needed: the smallest change of inputs that is approved."""
