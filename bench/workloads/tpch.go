package workloads

import (
	"fmt"
	"strings"
	"time"
)

// These tables have the columns, the proportions and the ranges of values of TPC-H's. They are not
// dbgen's rows, and some customers have many more orders than others.

const (
	mostLines            = 7  // of an order
	rowsPerCustomer      = 51 // itself, ten orders and their lines
	customersPerSupplier = 15
	secondsPerDay        = 86_400
)

var (
	tpchInput = &Input{
		Name: "tpch", Topics: []string{"region", "nation", "supplier", "customer", "orders", "lineitem"},
		GenerateKeyed: func(spec Spec, emit func(Message)) { runTPCH(spec, emit) },
	}

	regions = []region{"AFRICA", "AMERICA", "ASIA", "EUROPE", "MIDDLE EAST"}
	nations = []nation{
		{"ALGERIA", 0}, {"ARGENTINA", 1}, {"BRAZIL", 1}, {"CANADA", 1}, {"EGYPT", 4}, {"ETHIOPIA", 0}, {"FRANCE", 3},
		{"GERMANY", 3}, {"INDIA", 2}, {"INDONESIA", 2}, {"IRAN", 4}, {"IRAQ", 4}, {"JAPAN", 2}, {"JORDAN", 4}, {"KENYA", 0},
		{"MOROCCO", 0}, {"MOZAMBIQUE", 0}, {"PERU", 1}, {"CHINA", 2}, {"ROMANIA", 3}, {"SAUDI ARABIA", 4}, {"VIETNAM", 2},
		{"RUSSIA", 3}, {"UNITED KINGDOM", 3}, {"UNITED STATES", 1},
	}
	segments     = []string{"AUTOMOBILE", "BUILDING", "FURNITURE", "HOUSEHOLD", "MACHINERY"}
	priorities   = []string{"1-URGENT", "2-HIGH", "3-MEDIUM", "4-NOT SPECIFIED", "5-LOW"}
	instructions = []string{"DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"}
	shipModes    = []string{"REG AIR", "AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB"}
	orderStates  = []string{"O", "P", "F"}

	firstOrderDay, lastOrderDay, currentDay = day(1992, time.January, 1), day(1998, time.August, 2), day(1995, time.June, 17)

	remarks = strings.Repeat("parcels wait beside the north gate until a driver signs for them and late invoices follow by post ", 3)
)

// day counts from 1970, as Debezium does.
func day(year int, month time.Month, dayOfMonth int) int64 {
	return time.Date(year, month, dayOfMonth, 0, 0, 0, 0, time.UTC).Unix() / secondsPerDay
}

// remark returns text for the nth row, of about the given length.
func remark(n, length int) string { return remarks[n%97:][:length/2+n%length] }

func phone(n, nation int) string {
	return fmt.Sprintf("%d-%d-%d-%d", 10+nation, 100+n%900, 100+n*7%900, 1000+n*13%9000)
}

type region string

func (region) key(o object, n int) object { return o.number("r_regionkey", int64(n)) }

func (r region) columns(o object, n int) object {
	return o.text("r_name", string(r)).text("r_comment", remark(n, 70))
}

type nation struct {
	name   string
	region int64
}

func (nation) key(o object, n int) object { return o.number("n_nationkey", int64(n)) }

func (a nation) columns(o object, n int) object {
	return o.text("n_name", a.name).number("n_regionkey", a.region).text("n_comment", remark(n, 70))
}

type supplier struct {
	nation  int
	balance int64 // cents
}

func (supplier) key(o object, n int) object { return o.number("s_suppkey", int64(n)) }

func (s supplier) columns(o object, n int) object {
	return o.text("s_name", fmt.Sprintf("Supplier#%09d", n)).text("s_address", remark(n, 25)).number("s_nationkey", int64(s.nation)).
		text("s_phone", phone(n, s.nation)).cents("s_acctbal", s.balance).text("s_comment", remark(n, 62))
}

type customer struct {
	nation  int
	balance int64 // cents
	segment string
}

func customerName(n int) string    { return fmt.Sprintf("Customer#%09d", n) }
func customerAddress(n int) string { return remark(n, 25) }
func customerComment(n int) string { return remark(n, 72) }

func (customer) key(o object, n int) object { return o.number("c_custkey", int64(n)) }

func (c customer) columns(o object, n int) object {
	return o.text("c_name", customerName(n)).text("c_address", customerAddress(n)).number("c_nationkey", int64(c.nation)).
		text("c_phone", phone(n, c.nation)).cents("c_acctbal", c.balance).text("c_mktsegment", c.segment).text("c_comment", customerComment(n))
}

type tpchOrder struct {
	customer   int
	day, cents int64
	state      string
}

func (tpchOrder) key(o object, n int) object { return o.number("o_orderkey", int64(n)) }

func (t tpchOrder) columns(o object, n int) object {
	return o.number("o_custkey", int64(t.customer)).text("o_orderstatus", t.state).cents("o_totalprice", t.cents).number("o_orderdate", t.day).
		text("o_orderpriority", priorities[n%len(priorities)]).text("o_clerk", fmt.Sprintf("Clerk#%09d", n%1000)).
		number("o_shippriority", 0).text("o_comment", remark(n, 48))
}

// lineItem n is a line of the order n/mostLines.
type lineItem struct {
	supplier           int
	quantity, unitCost int64 // the cost is in cents
	discount           int64 // percent
	shipped, received  int64
	returnFlag         string
}

// revenue is in hundredths of a cent.
func (l lineItem) revenue() int64 { return l.quantity * l.unitCost * (100 - l.discount) }

func (lineItem) key(o object, n int) object {
	return o.number("l_orderkey", int64(n/mostLines)).number("l_linenumber", int64(1+n%mostLines))
}

func (l lineItem) columns(o object, n int) object {
	status := "F"
	if l.shipped > currentDay {
		status = "O"
	}
	return o.number("l_partkey", l.unitCost).number("l_suppkey", int64(l.supplier)).cents("l_quantity", 100*l.quantity).
		cents("l_extendedprice", l.quantity*l.unitCost).cents("l_discount", l.discount).cents("l_tax", int64(n%9)).
		text("l_returnflag", l.returnFlag).text("l_linestatus", status).
		number("l_shipdate", l.shipped).number("l_commitdate", l.shipped+int64(n%61-30)).number("l_receiptdate", l.received).
		text("l_shipinstruct", instructions[n%len(instructions)]).text("l_shipmode", shipModes[n/3%len(shipModes)]).text("l_comment", remark(n, 26))
}

type tpch struct {
	suppliers *table[supplier]
	customers *table[customer]
	orders    *table[tpchOrder]
	lines     *table[lineItem]
	random    random
}

// runTPCH returns the tables as the input leaves them.
func runTPCH(spec Spec, emit func(Message)) tpch {
	db, r := &database{spec: spec, emit: emit}, spec.random(facts)
	t := tpch{
		newTable[supplier](db, "supplier"), newTable[customer](db, "customer"),
		newTable[tpchOrder](db, "orders"), newTable[lineItem](db, "lineitem"), r,
	}
	db.run(func() {
		regionTable, nationTable := newTable[region](db, "region"), newTable[nation](db, "nation")
		for n, row := range regions {
			regionTable.insert(n, row)
		}
		for n, row := range nations {
			nationTable.insert(n, row)
		}
		customers := max(1, spec.snapshotRows()/rowsPerCustomer)
		for n := range max(1, customers/customersPerSupplier) {
			t.suppliers.insert(n, supplier{r.IntN(len(nations)), t.balance()})
		}
		for n := range customers {
			t.customers.insert(n, customer{r.IntN(len(nations)), t.balance(), r.pick(segments)})
		}
		for range customers * ordersPerCustomer {
			t.placeOrder()
		}
	}, t.change)
	return t
}

func (t tpch) balance() int64 { return t.random.Int64N(1_000_000) }

func (t tpch) placeOrder() {
	r, n := t.random, len(t.orders.rows)
	placed := firstOrderDay + r.Int64N(lastOrderDay-firstOrderDay+1)
	t.orders.insert(n, tpchOrder{r.skewed(len(t.customers.rows)), placed, 100_000 + r.Int64N(30_000_000), r.pick(orderStates)})
	for line := range 1 + r.IntN(mostLines) {
		l := lineItem{
			supplier: r.IntN(len(t.suppliers.rows)), quantity: 1 + r.Int64N(50), unitCost: 90_000 + r.Int64N(120_000),
			discount: r.Int64N(11), shipped: placed + 1 + r.Int64N(121), returnFlag: "N",
		}
		l.received = l.shipped + 1 + r.Int64N(30)
		if l.received <= currentDay {
			l.returnFlag = r.pick([]string{"R", "A"})
		}
		t.lines.insert(n*mostLines+line, l)
	}
}

func (t tpch) change() {
	r := t.random
	order := r.recent(len(t.orders.rows))
	switch percent := r.IntN(100); {
	case percent < 15:
		t.placeOrder()
	case percent < 20:
		for line := range mostLines {
			t.lines.delete(order*mostLines + line)
		}
		t.orders.delete(order)
	case percent < 80:
		t.lines.update(order*mostLines+r.IntN(mostLines), func(l *lineItem) { l.quantity, l.discount = 1+r.Int64N(50), r.Int64N(11) })
	case percent < 94:
		t.orders.update(order, func(o *tpchOrder) { o.state = r.pick(orderStates) })
	case percent < 97:
		t.customers.update(r.IntN(len(t.customers.rows)), func(c *customer) { c.balance = t.balance() })
	case percent < 99:
		t.customers.update(r.IntN(len(t.customers.rows)), func(c *customer) { c.segment = r.pick(segments) })
	default:
		t.suppliers.update(r.IntN(len(t.suppliers.rows)), func(s *supplier) { s.balance = t.balance() })
	}
}
