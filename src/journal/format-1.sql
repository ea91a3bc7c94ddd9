-- Format 1.

-- Each combination of what records are filtered by. There are few, so a filter reads this table whole and then only
-- the records that match.
CREATE TABLE shapes (
    id      INTEGER PRIMARY KEY,
    api     TEXT NOT NULL,
    model   TEXT NOT NULL,
    outcome TEXT NOT NULL,
    tools   TEXT NOT NULL, -- a JSON array
    rules   TEXT NOT NULL, -- a JSON array of rules, reasons and their stages
    UNIQUE (api, model, outcome, tools, rules)
) STRICT;

CREATE TABLE records (
    seq    INTEGER PRIMARY KEY, -- the order of writing
    id     TEXT NOT NULL UNIQUE,
    shape  INTEGER NOT NULL,
    record TEXT NOT NULL
) STRICT;
CREATE INDEX records_by_shape ON records (shape);

-- The only table that holds prompts and answers. It is empty unless turns are captured.
CREATE TABLE payloads (
    id      TEXT NOT NULL UNIQUE,
    payload TEXT NOT NULL
) STRICT;

CREATE TABLE series (
    id        INTEGER PRIMARY KEY,
    measure   TEXT NOT NULL,
    model     TEXT NOT NULL,
    stage     TEXT NOT NULL,
    name      TEXT NOT NULL,
    tool      TEXT NOT NULL,
    schema    TEXT NOT NULL,
    parameter TEXT NOT NULL,
    UNIQUE (measure, model, stage, name, tool, schema, parameter)
) STRICT;

CREATE TABLE counts (
    series INTEGER NOT NULL,
    start  INTEGER NOT NULL, -- of the hour or minute, in Unix seconds
    count  INTEGER NOT NULL,
    PRIMARY KEY (series, start)
) STRICT, WITHOUT ROWID;

CREATE TABLE toolsets (
    hash  TEXT PRIMARY KEY,
    tools TEXT NOT NULL -- a JSON array of names and sizes
) STRICT;
