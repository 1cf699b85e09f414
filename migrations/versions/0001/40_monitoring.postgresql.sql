-- The monitor runs as a worker. Erasure rolls tallies up too, and removes outcomes.
GRANT SELECT, DELETE ON tallies TO scorestream_worker, scorestream_privacy;
GRANT SELECT, INSERT, UPDATE, DELETE ON tally_totals, running_totals
    TO scorestream_worker, scorestream_privacy;
GRANT SELECT, INSERT, UPDATE ON watches, alerts, loan_outcomes TO scorestream_worker;
GRANT USAGE ON SEQUENCE alerts_id_seq TO scorestream_worker;
GRANT SELECT, DELETE ON loan_outcomes TO scorestream_privacy;
GRANT SELECT ON tally_totals, running_totals, alerts, loan_outcomes TO scorestream_auditor;
GRANT SELECT ON alerts TO scorestream_operator, scorestream_privacy;
