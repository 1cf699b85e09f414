ALTER TABLE loan_outcomes ADD COLUMN bad_since timestamptz;
ALTER TABLE loan_outcomes ADD COLUMN good_at timestamptz;
