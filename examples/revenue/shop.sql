-- The shop's own tables, for psql.

CREATE TABLE customers (id bigint PRIMARY KEY, name text, tier text NOT NULL);
CREATE TABLE orders (id bigint PRIMARY KEY, customer bigint REFERENCES customers, amount numeric(12,2), status text NOT NULL);

INSERT INTO customers VALUES (1, 'first', 'gold'), (2, 'second', 'silver'), (3, 'third', 'silver');
INSERT INTO orders VALUES (1, 1, 100, 'paid'), (2, 2, 20.50, 'paid'), (3, 3, 5, 'paid'), (4, 3, 70, 'cancelled');
