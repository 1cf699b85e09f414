CREATE INDEX printings_application_id_idx ON printings (application_id);
CREATE INDEX printings_recorded_at_idx ON printings (recorded_at);
