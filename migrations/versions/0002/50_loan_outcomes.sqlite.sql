ALTER TABLE loan_outcomes ADD COLUMN bad_since DATETIME;
