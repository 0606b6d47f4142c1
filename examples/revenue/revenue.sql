-- Revenue by customer tier, kept up to date from one PostgreSQL database in another.
--
--   streamd check revenue.sql --connect --set SHOP=postgres://localhost/shop --set REPORTS=postgres://localhost/reports
--   streamd run revenue.sql --interval 50ms --set SHOP=postgres://localhost/shop --set REPORTS=postgres://localhost/reports
--   streamd unsubscribe revenue.sql --set SHOP=postgres://localhost/shop --set REPORTS=postgres://localhost/reports
--
-- The shop has the tables in shop.sql, and wal_level = logical. The table revenue is created.
-- The last command is for when the job is retired: until then the shop keeps its log for it.

CREATE TABLE orders USING postgres OPTIONS (url '${SHOP}', table 'orders');
CREATE TABLE customers USING postgres OPTIONS (url '${SHOP}', table 'customers');
CREATE TABLE revenue USING postgres OPTIONS (url '${REPORTS}', table 'revenue', key 'tier');

-- When a customer changes tier, all of their orders move with them. A tier with no orders left is deleted.
INSERT INTO revenue
SELECT tier, count(*) AS orders, sum(amount) AS total
FROM STREAM orders o JOIN STREAM customers c ON o.customer = c.id
WHERE status <> 'cancelled'
GROUP BY tier;
