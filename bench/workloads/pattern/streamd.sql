CREATE TABLE logins (login_id BIGINT, user_id STRING, outcome STRING, device STRING, country STRING, login_time BIGINT, ip_address STRING)
  {{template "input"}};

CREATE TABLE results {{template "output" "user_id"}};

INSERT INTO results
SELECT * FROM STREAM logins WATERMARK timestamp_millis(login_time) AS ts DELAY OF INTERVAL 5 SECONDS
MATCH_RECOGNIZE (
  PARTITION BY user_id
  ORDER BY ts, login_id
  MEASURES FIRST(F.login_id) AS first_failure, S.login_id AS login_id, MATCH_ROWTIME() AS ended
  AFTER MATCH SKIP PAST LAST ROW
  PATTERN (F{3} S) WITHIN INTERVAL 1 MINUTE
  DEFINE F AS outcome = 'failure', S AS outcome = 'success'
);
