package cli

import (
	"bytes"
	"fmt"
	"os"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/scheduler/cluster"
	"github.com/streamd/streamd/state"
)

const (
	anyLoopbackPort = "127.0.0.1:0"
	driverAddress   = "127.0.0.1:7946"
	minSecretBytes  = 16
)

// nodeFlags are those of any member of a cluster.
type nodeFlags struct {
	cluster.Config
	secretFile string
	memory     memoryFlag
}

func (f *nodeFlags) define(flags *pflag.FlagSet, defaultBind string) {
	flags.StringVar(&f.Bind, "bind", "", "the `HOST:PORT` for gossip, tasks and shuffles, with an IPv6 host in brackets (default "+defaultBind+")")
	flags.StringVar(&f.Advertise, "advertise", "", "the `HOST:PORT` by which other nodes reach this one, if not --bind")
	flags.StringSliceVar(&f.Join, "join", nil, "the `HOST:PORT` of a node of the cluster; may be repeated")
	flags.StringVar(&f.secretFile, "secret-file", "", "a `file` with the cluster's secret, which any address but loopback needs")
	f.memory.define(flags)
}

// readSecret returns nil if no file is named.
func readSecret(file string) ([]byte, error) {
	if file == "" {
		return nil, nil
	}
	text, err := os.ReadFile(file)
	text = bytes.TrimSpace(text)
	if err == nil && len(text) < minSecretBytes {
		err = fmt.Errorf("%s must hold a secret of %d bytes or more, such as `openssl rand -hex 32` prints", file, minSecretBytes)
	}
	return text, err
}

// clusterFlags say where a driver's tasks run.
type clusterFlags struct {
	nodeFlags
	workers, minWorkers, partitions int
	standby                         bool
}

func defineCluster(flags *pflag.FlagSet) *clusterFlags {
	f := &clusterFlags{}
	flags.IntVar(&f.workers, "workers", 0,
		"start this many worker processes on this machine; with 0, tasks run in this process, unless --min-workers or --join is given")
	flags.IntVar(&f.minWorkers, "min-workers", 0, "wait for this many workers to join before starting")
	flags.IntVar(&f.partitions, "partitions", 0, "how many partitions shuffles and state have (default from the cores)")
	f.define(flags, driverAddress)
	return f
}

func (f *clusterFlags) defineStandby(flags *pflag.FlagSet) {
	flags.BoolVar(&f.standby, "standby", false, "wait until no driver of the cluster has this checkpoint, and then take over")
}

func (f *clusterFlags) check() error {
	if f.standby && len(f.Join) == 0 {
		return usagef("--standby needs --join, to learn when the other driver has died")
	}
	if f.partitions > state.Groups {
		return usagef("--partitions must be from 1 to %d", state.Groups)
	}
	if f.workers < 0 || f.minWorkers < 0 || f.partitions < 0 {
		return usagef("--workers, --min-workers and --partitions cannot be negative")
	}
	return nil
}

// hasWorkers reports whether tasks run on workers. With --bind alone they run in the
// driver, which joins the gossip only so that a standby can watch it.
func (f *clusterFlags) hasWorkers() bool { return f.workers > 0 || f.minWorkers > 0 || len(f.Join) > 0 }

// open reports whether workers that were started by hand may join.
func (f *clusterFlags) open() bool {
	return f.Bind != "" || len(f.Join) > 0 || f.minWorkers > f.workers
}
