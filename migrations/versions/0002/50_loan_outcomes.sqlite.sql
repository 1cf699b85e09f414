ALTER TABLE loan_outcomes ADD COLUMN bad_since DATETIME;
ALTER TABLE loan_outcomes ADD COLUMN good_at DATETIME;
