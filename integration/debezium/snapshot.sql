-- The tables as Debezium's snapshot finds them.
DROP SCHEMA IF EXISTS shop CASCADE;
CREATE SCHEMA shop;
CREATE EXTENSION IF NOT EXISTS hstore SCHEMA shop;
SET search_path = shop;

CREATE TABLE kinds (
  id bigint PRIMARY KEY, flag boolean, small smallint, single real, twice double precision,
  price numeric(12,2), huge numeric(38,10), free numeric, note text, tag uuid, doc jsonb, raw bytea,
  day date, micros timestamp, millis timestamp(3), zoned timestamptz, clock time, clock_millis time(3),
  words text[], prices numeric(6,2)[], days date[]);
INSERT INTO kinds VALUES
  (1, true, -32768, 1.5, 0.1, 123.45, -1234567890123456789012345678.0123456789, 3.14159, E'a "b"\n\\ é', '00000000-0000-4000-8000-000000000001', '{"a": [1]}', '\x00ff5c',
   '2026-01-31', '2026-01-31 23:59:59.123456', '2026-01-31 23:59:59.123', '2026-01-31 23:59:59.5+02', '23:59:59.000001', '00:00:01.5', '{a,NULL,""}', '{1.5,-2}', '{1969-12-31}'),
  (2, false, 0, 0, 0, -26588.24, 0, 1234, '', NULL, 'null', '',
   '9999-12-31', '1970-02-01 00:00:00', '2200-12-31 00:00:00', '1969-12-31 23:59:59.999999Z', '00:00:00', '12:00:00', '{}', '{}', '{}');
INSERT INTO kinds (id) VALUES (3), (4);

-- Values this large are kept apart from their rows.
CREATE TABLE docs (id int PRIMARY KEY, version int, body text, raw bytea, doc json, docb jsonb, words text[], counts int[], longs bigint[], tags uuid[], pairs hstore, docs jsonb[]);
CREATE TABLE full_docs (LIKE docs INCLUDING ALL);
ALTER TABLE full_docs REPLICA IDENTITY FULL;
DO $$ DECLARE t text; c text; BEGIN
  FOREACH t IN ARRAY '{docs,full_docs}'::text[] LOOP FOREACH c IN ARRAY '{body,raw,doc,docb,words,counts,longs,tags,pairs,docs}'::text[] LOOP
    EXECUTE format('ALTER TABLE %I ALTER %I SET STORAGE EXTERNAL', t, c);
  END LOOP; END LOOP;
END $$;
INSERT INTO docs SELECT id, 1, repeat('body', 600), convert_to(repeat('raw', 800), 'UTF8'), to_json(repeat('doc', 800)), to_jsonb(repeat('docb', 600)),
  array_fill('word'::text, '{400}'), array_fill(id, '{600}'), array_fill(id::bigint, '{300}'), array_fill('00000000-0000-4000-8000-000000000001'::uuid, '{150}'),
  hstore('k', repeat('v', 2400)), array_fill('1'::jsonb, '{300}')
FROM generate_series(1, 2) id;
INSERT INTO full_docs SELECT * FROM docs;

CREATE TABLE rates (day date, band numeric(6,2), rate int NOT NULL, PRIMARY KEY (day, band));
INSERT INTO rates SELECT DATE '2026-01-01' + n, n / 4.0, n FROM generate_series(1, 8) n;

CREATE TABLE visits (page text, seconds int);
ALTER TABLE visits REPLICA IDENTITY FULL;
INSERT INTO visits VALUES ('a', 1), ('a', 1), ('a', 1), ('b', NULL), (NULL, 2);
