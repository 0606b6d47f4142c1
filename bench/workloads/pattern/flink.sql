CREATE TABLE logins (
  login_id BIGINT, user_id STRING, outcome STRING, login_time BIGINT,
  ts AS TO_TIMESTAMP_LTZ(login_time, 3),
  WATERMARK FOR ts AS ts - INTERVAL '5' SECOND
) LIKE input;

CREATE TABLE results (user_id STRING, first_failure BIGINT, login_id BIGINT, ended TIMESTAMP_LTZ(3))
  {{template "output" "user_id"}};

INSERT INTO results
SELECT * FROM (SELECT user_id, login_id, outcome = 'failure' AS failed, outcome = 'success' AS succeeded, ts FROM logins)
MATCH_RECOGNIZE (
  PARTITION BY user_id
  ORDER BY ts, login_id
  MEASURES FIRST(F.login_id) AS first_failure, S.login_id AS login_id, MATCH_ROWTIME(ts) AS ended
  AFTER MATCH SKIP PAST LAST ROW
  PATTERN (F{3} S) WITHIN INTERVAL '1' MINUTE
  DEFINE F AS failed, S AS succeeded
);
