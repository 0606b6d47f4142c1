-- What happens to the tables after the snapshot.
INSERT INTO kinds SELECT id + 10, flag, small, single, twice, price, huge, free, note, tag, doc, raw, day, micros, millis, zoned, clock, clock_millis, words, prices, days FROM kinds;
UPDATE kinds SET price = price + 0.01, note = 'changed' WHERE id IN (11, 13);
UPDATE kinds SET id = 40 WHERE id = 4;
DELETE FROM kinds WHERE id = 14;
ALTER TABLE kinds ADD later int;
UPDATE kinds SET later = 7 WHERE id = 3;

UPDATE docs SET version = 2;
UPDATE docs SET version = 3, body = 'short' WHERE id = 2;
UPDATE full_docs SET version = 2;
UPDATE full_docs SET id = 3 WHERE id = 2;

UPDATE rates SET rate = 0;
TRUNCATE rates;
INSERT INTO rates SELECT DATE '2026-01-01' + n, n / 4.0, -n FROM generate_series(5, 12) n;
UPDATE rates SET band = -band WHERE rate = -6;
DELETE FROM rates WHERE rate = -7;

DELETE FROM visits WHERE ctid = (SELECT min(ctid) FROM visits WHERE page = 'a');
UPDATE visits SET seconds = 5 WHERE page = 'b';
DELETE FROM visits WHERE page IS NULL;
INSERT INTO visits VALUES ('c', 3);
