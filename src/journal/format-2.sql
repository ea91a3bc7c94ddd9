-- From format 1 to format 2: clients, sessions and budgets.

ALTER TABLE records ADD COLUMN client TEXT;
ALTER TABLE records ADD COLUMN session TEXT;
ALTER TABLE records ADD COLUMN request_id TEXT;
CREATE INDEX records_by_client ON records (client) WHERE client IS NOT NULL;
CREATE INDEX records_by_session ON records (session) WHERE session IS NOT NULL;
CREATE INDEX records_by_request_id ON records (request_id) WHERE request_id IS NOT NULL;

-- The client is part of a count and not of its series: series are capped, and each `corrigo run` is
-- a new client.
ALTER TABLE counts RENAME TO old_counts;
CREATE TABLE counts (
    series INTEGER NOT NULL,
    start  INTEGER NOT NULL, -- of the hour or minute, in Unix seconds
    client TEXT NOT NULL,    -- empty if there is none
    count  INTEGER NOT NULL,
    PRIMARY KEY (series, start, client)
) STRICT, WITHOUT ROWID;
INSERT INTO counts SELECT series, start, '', count FROM old_counts;
DROP TABLE old_counts;

-- What budgets are checked against after a restart. It is apart from the counts so that no setting
-- of retention can renew a budget.
CREATE TABLE spending (
    day    INTEGER NOT NULL, -- its start, in Unix seconds
    client TEXT NOT NULL,
    tokens INTEGER NOT NULL,
    PRIMARY KEY (day, client)
) STRICT, WITHOUT ROWID;
