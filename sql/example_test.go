package sql_test

import (
	"context"
	"fmt"
	"net/netip"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
)

func ExampleDataFrame() {
	type visit struct {
		Page   string
		Status int
	}
	rc := rdd.Local()
	defer rc.Close()
	session := sql.NewSession(rc, sql.Config{})
	defer session.Close()

	visits := rdd.FromSlice(rc, []visit{{"/", 200}, {"/buy", 500}, {"/buy", 503}, {"/help", 500}}, 2)
	worst := sql.FromRDD(session, visits).
		Filter("status >= ?", 500).
		GroupBy("page").Agg("count(*) AS errors").
		OrderBy("errors DESC")

	rows, err := sql.Collect[struct {
		Page   string
		Errors int
	}](context.Background(), worst)
	fmt.Println(rows, err)
	// Output: [{/buy 2} {/help 1}] <nil>
}

func init() {
	sql.Define("in_network", func(a struct{ Address, Network string }) (bool, error) {
		address, err := netip.ParseAddr(a.Address)
		if err != nil {
			return false, err
		}
		network, err := netip.ParsePrefix(a.Network)
		return network.Contains(address), err
	})
}

func ExampleDefine() {
	session := sql.NewSession(rdd.Local(), sql.Config{})
	defer session.Close()
	inside := session.SQL("SELECT in_network(ip, ?) FROM VALUES ('10.1.2.3'), ('192.0.2.1') AS t(ip)", "10.0.0.0/8")
	fmt.Println(sql.Collect[bool](context.Background(), inside))
	// Output: [true false] <nil>
}
