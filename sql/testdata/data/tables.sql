CREATE TABLE trips (
  id BIGINT, rider STRING, city STRING, km DOUBLE, stops INT, fare DECIMAL(8,2), shared BOOLEAN, at TIMESTAMP,
  tags ARRAY<STRING>, car STRUCT<make: STRING, seats: INT>
) USING json OPTIONS (path 'trips.jsonl');
CREATE TABLE riders (name STRING, plan STRING, joined DATE) USING csv OPTIONS (path 'riders.csv', header 'true');
