-- The final rows, with bytes, JSON and times of day as streamd's JSON has them.
WITH documents AS (SELECT 'docs' AS name, * FROM docs UNION ALL SELECT 'full_docs', * FROM full_docs)
SELECT 'kinds', to_jsonb(t) || jsonb_build_object('raw', encode(raw, 'base64'), 'doc', doc::text, 'clock', '0 ' || clock, 'clock_millis', '0 ' || clock_millis) FROM kinds t
UNION ALL SELECT name, to_jsonb(t) || jsonb_build_object('raw', replace(encode(raw, 'base64'), E'\n', ''), 'doc', doc::text, 'docb', docb::text, 'docs', docs::text[]) FROM documents t
UNION ALL SELECT 'rates', to_jsonb(t) FROM rates t
UNION ALL SELECT 'visits', to_jsonb(t) FROM visits t
