CREATE INDEX joint_applicants_recorded_at_idx ON joint_applicants (recorded_at);
CREATE INDEX joint_applicants_decision_idx ON joint_applicants (decision);
CREATE INDEX joint_applicants_application_id_idx ON joint_applicants (application_id);
CREATE INDEX joint_applicants_applicant_id_idx ON joint_applicants (applicant_id);
