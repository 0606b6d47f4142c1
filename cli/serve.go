package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/pflag"

	"github.com/streamd/streamd/internal/service"
	"github.com/streamd/streamd/internal/storage"
	"github.com/streamd/streamd/internal/suggest"
	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql"
	"github.com/streamd/streamd/stream/engine"
)

// httpFlags say how the page, the metrics and the API are served.
type httpFlags struct {
	service.ServerConfig
	tokenFile string
}

func defineHTTP(flags *pflag.FlagSet) *httpFlags {
	f := &httpFlags{}
	flags.StringVar(&f.Address, "http", "", "the `HOST:PORT` of the web page and /metrics (default "+service.DefaultAddress+", or the next free port)")
	flags.StringVar(&f.tokenFile, "token-file", "", "a `file` with the token for the page and the API, which any address but loopback needs")
	flags.StringVar(&f.CertFile, "tls-cert", "", "a PEM `file` with the certificate for HTTPS")
	flags.StringVar(&f.KeyFile, "tls-key", "", "a PEM `file` with its key")
	flags.BoolVar(&f.Profiling, "pprof", false, "serve /debug/pprof/")
	return f
}

func (a *app) listen(f *httpFlags, board service.Board) (*service.Server, error) {
	token, err := readSecret(f.tokenFile)
	if err != nil {
		return nil, err
	}
	f.Token = string(token)
	server, err := service.Listen(f.ServerConfig, board)
	if err == nil {
		a.log.Info("serving", "url", server.URL)
	}
	return server, err
}

func (a *app) serveCommand(flags *pflag.FlagSet) action {
	r := &runner{app: a}
	folder := flags.String("checkpoint", "streamd.service", "the `folder` or s3://bucket/prefix for the pipelines and their checkpoints")
	r.allowed.define(flags)
	web, cluster := defineHTTP(flags), defineCluster(flags)
	cluster.defineStandby(flags)
	var defaults service.Settings
	defineTuning(flags, &defaults)

	return func(ctx context.Context, _ []string) (err error) {
		if err := cluster.check(); err != nil {
			return err
		}
		if err := defaults.Apply(&engine.Options{}); err != nil {
			return usageError{err}
		}
		r.dir, err = os.Getwd()
		if err != nil {
			return err
		}
		location, err := absolute(*folder)
		if err != nil {
			return err
		}
		r.confinement, err = r.allowed.resolve(location)
		if err != nil {
			return err
		}
		pipelines, err := service.New(location, defaults, r, a.log)
		if err != nil {
			return err
		}
		server, err := a.listen(web, pipelines)
		if err != nil {
			return err
		}
		defer server.Close()
		r.pool, err = a.openPool(ctx, cluster, location, server)
		if ctx.Err() != nil && err != nil {
			return nil // stopped while it stood by
		} else if err != nil {
			return err
		}
		return cmp.Or(pipelines.Run(ctx), r.pool.close())
	}
}

// runner runs a service's pipelines.
type runner struct {
	*app
	pool    *pool
	dir     string
	allowed allowances

	confinement storage.Confinement
}

func (r *runner) prepare(w service.Work) (spec, engine.Options, error) {
	o := w.Options
	o.Vars = r.allowed.lookup
	s := spec{Job: w.Job, File: w.Name + ".sql", Text: w.SQL, Dir: r.dir, Checkpoint: w.Checkpoint, Confinement: r.confinement}
	if w.Partitions != nil {
		s.Partitions = int(*w.Partitions)
	}
	if s.Job != "" && (!slices.Contains(r.jobNames(), s.Job) || r.batchJob(s.Job) != nil) {
		return s, o, fmt.Errorf("the server's binary has no pipeline %q%s", s.Job, suggest.Hint(s.Job, r.jobNames()))
	}
	for _, name := range sql.Variables(s.Text) {
		if _, set := o.Vars(name); !set {
			return s, o, fmt.Errorf("the server has no variable %s for pipelines; its operator can give one with --set or --allow-env", name)
		}
	}
	return s, o, nil
}

func (r *runner) Check(ctx context.Context, w service.Work, connect bool) (engine.Review, error) {
	s, options, err := r.prepare(w)
	if err == nil {
		options.Checkpoint, err = storage.Open(s.Checkpoint)
	}
	if err != nil {
		return engine.Review{}, err
	}
	return engine.Check(ctx, r.program(s, sql.Config{Connectors: r.connectors, Stdout: io.Discard}), options, connect)
}

func (r *runner) Unsubscribe(ctx context.Context, w service.Work) (dropped []string, err error) {
	s, options, _ := r.prepare(w) // what is wrong with the program matters only if it has a subscription
	options.Checkpoint, err = storage.Open(s.Checkpoint)
	if err != nil {
		return nil, err
	}
	return engine.Unsubscribe(ctx, r.program(s, sql.Config{Connectors: r.connectors, Stdout: io.Discard}), options)
}

func (r *runner) Run(ctx context.Context, w service.Work, monitor *service.Monitor) error {
	s, options, err := r.prepare(w)
	if err != nil {
		return err
	}
	waiting, stop := context.WithCancel(ctx)
	defer stop()
	go func() {
		select {
		case <-options.Stop:
			stop()
		case <-waiting.Done():
		}
	}()
	return r.pool.drive(waiting, s, func(rc *rdd.Context) error { return r.runPipeline(ctx, rc, s, options, monitor) })
}
