CREATE TABLE erased_messages (
    key CHAR(32) NOT NULL,
    CONSTRAINT erased_messages_pkey PRIMARY KEY (key)
);
