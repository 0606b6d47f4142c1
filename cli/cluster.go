package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"runtime"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/scheduler"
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
	flags.StringVar(&f.Bind, "bind", "", "the `HOST:PORT` to gossip on (default "+defaultBind+")")
	flags.StringVar(&f.Advertise, "advertise", "", "the `HOST:PORT` by which other nodes reach this one, if not --bind")
	flags.StringSliceVar(&f.Join, "join", nil, "the `HOST:PORT` of a node of the cluster; may be repeated")
	flags.StringVar(&f.secretFile, "secret-file", "", "a `file` with the cluster's secret, which any address but loopback needs")
	f.memory.define(flags)
}

func (f *nodeFlags) readSecret() error {
	if f.secretFile == "" {
		return nil
	}
	text, err := os.ReadFile(f.secretFile)
	if f.Secret = bytes.TrimSpace(text); err == nil && len(f.Secret) < minSecretBytes {
		return fmt.Errorf("%s must hold a secret of %d bytes or more, such as `openssl rand -hex 32` prints", f.secretFile, minSecretBytes)
	}
	return err
}

// clusterFlags say where a driver's tasks run.
type clusterFlags struct {
	nodeFlags
	workers, minWorkers, partitions int
}

func defineCluster(flags *pflag.FlagSet) *clusterFlags {
	f := &clusterFlags{}
	flags.IntVar(&f.workers, "workers", 0, "start this many worker processes on this machine; with 0, tasks run in this process")
	flags.IntVar(&f.minWorkers, "min-workers", 0, "wait for this many workers to join before starting")
	flags.IntVar(&f.partitions, "partitions", 0, "how many partitions shuffles and state have (default from the cores)")
	f.define(flags, driverAddress)
	return f
}

func (f *clusterFlags) check() error {
	if f.workers < 0 || f.minWorkers < 0 || f.partitions < 0 {
		return usagef("--workers, --min-workers and --partitions cannot be negative")
	}
	return nil
}

// open reports whether workers that were started by hand may join.
func (f *clusterFlags) open() bool {
	return f.Bind != "" || len(f.Join) > 0 || f.minWorkers > f.workers
}

// drive calls job as the driver, once the workers are there that ctx may wait for.
func (a *app) drive(ctx context.Context, f *clusterFlags, s spec, job func(*rdd.Context) error) (err error) {
	cores := runtime.GOMAXPROCS(0)
	s.Partitions = cmp.Or(f.partitions, min(state.Groups, max(cores, f.workers, cores*(f.minWorkers-f.workers))))
	memory := f.memory.apply(1 + f.workers)
	on := func(tasks *scheduler.Scheduler) *rdd.Context {
		return rdd.OnDriver(tasks, s.Partitions, rdd.WithMemory(memory), rdd.WithCheckpoints(s.Checkpoint))
	}
	if f.workers == 0 && !f.open() {
		rc := on(scheduler.NewLocal(cores))
		return cmp.Or(job(rc), rc.Close())
	}

	if err := f.readSecret(); err != nil {
		return err
	}
	config := f.Config
	config.Log, config.Bind = a.log, cmp.Or(f.Bind, driverAddress)
	if !f.open() {
		// Only the children can join, and no other user of this machine.
		config.Bind, config.Secret = anyLoopbackPort, []byte(rand.Text())
	}
	tasks := scheduler.New()
	rc := on(tasks)
	defer func() { err = cmp.Or(err, rc.Close()) }() // last, to sweep up after the children
	node, err := cluster.Join(config)
	if err != nil {
		return err
	}
	children := a.startChildren(ctx, f.workers, max(1, cores/max(1, f.workers)), memory, node.Address(), config.Secret)
	defer children.stop()
	defer node.Close()
	driver := node.Drive(tasks, specs.Encode(s))
	defer driver.Close()
	if f.open() {
		a.log.Info("waiting for workers", "join", node.Address())
	}
	if err := driver.Await(children.starting, max(1, f.workers, f.minWorkers)); err != nil {
		return err
	}
	return job(rc)
}
