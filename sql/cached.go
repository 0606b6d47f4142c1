package sql

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/sql/cache"
	"github.com/streamd/streamd/sql/internal/analyze"
	"github.com/streamd/streamd/sql/internal/exec"
	"github.com/streamd/streamd/sql/internal/expr"
	"github.com/streamd/streamd/sql/internal/plan"
	"github.com/streamd/streamd/sql/syntax"
)

// cached is a plan whose rows a session keeps.
type cached struct {
	name        string
	plan        plan.Node // analysed
	fingerprint string
	options     cache.Options

	// These are nil until the rows are first wanted, and again once they are stale.
	blocks *cache.Blocks
	query  *exec.Query // stays open, so that a lost partition can be read from its sources again
	bytes  int         // known only if the rows were computed by CACHE TABLE itself
}

func (c *cached) release() {
	if c.query != nil {
		c.blocks.Unpersist()
		c.query.Close()
	}
	c.blocks, c.query, c.bytes = nil, nil, 0
}

// Cache keeps the rows of a table or view once a query has read them,
// as CACHE LAZY TABLE does.
func (s *Session) Cache(name string, o cache.Options) error {
	id := syntax.Ident{Name: name}
	_, err := s.addCache(id, &syntax.Table{Ident: id}, o)
	return err
}

// Uncache frees the rows that were cached under a name, if any were.
func (s *Session) Uncache(name string) {
	s.dropCaches(func(c *cached) bool { return strings.EqualFold(c.name, name) })
}

// Close frees every cached table, and the connections that they and the RDDs of [ToRDD] read through.
func (s *Session) Close() {
	s.clearCache()
	for _, q := range s.lent {
		q.Close()
	}
	s.lent = nil
}

func (s *Session) clearCache() { s.dropCaches(func(*cached) bool { return true }) }

func (s *Session) dropCaches(drop func(*cached) bool) {
	s.caches = slices.DeleteFunc(s.caches, func(c *cached) bool {
		if !drop(c) {
			return false
		}
		c.release()
		return true
	})
}

func (c *cached) reads(t *plan.Table) bool {
	return slices.ContainsFunc(plan.Scans(c.plan), func(s *plan.Scan) bool { return s.Table == t })
}

// forget drops the caches of a table or view that has been dropped or replaced, and the caches that read it.
func (s *Session) forget(e *entry) {
	s.dropCaches(func(c *cached) bool { return strings.EqualFold(c.name, e.name) || c.reads(e.table) })
}

// invalidate frees the caches that read a table, so that they are computed again when they are next used.
func (s *Session) invalidate(t *plan.Table) {
	for _, c := range s.caches {
		if c.reads(t) {
			c.release()
		}
	}
}

// refresh invalidates the caches of every table that a table or view reads.
func (s *Session) refresh(name syntax.Ident) error {
	n, err := analyze.Subtree(&syntax.Table{Ident: name}, s.catalog)
	if err != nil {
		return err
	}
	for _, scan := range plan.Scans(n) {
		s.invalidate(scan.Table)
	}
	return nil
}

// holds reports whether c has the rows of n. A fingerprint knows tables only by
// name, and a DataFrame may read one that has since been replaced.
func (c *cached) holds(n plan.Node, fingerprint string) bool {
	return c.fingerprint == fingerprint && slices.EqualFunc(plan.Scans(c.plan), plan.Scans(n), func(a, b *plan.Scan) bool { return a.Table == b.Table })
}

func (s *Session) addCache(name syntax.Ident, rows syntax.Relation, o cache.Options) (*cached, error) {
	if o.Rows < 1 || o.Bytes < 1 {
		return nil, errors.New("a cache's blocks must have at least one row and one byte")
	}
	n, err := analyze.Subtree(rows, s.catalog)
	if err != nil {
		return nil, err
	}
	if plan.IsStream(n) {
		return nil, errorAt(name.Pos, "%s is a stream, and cannot be cached", name.Name)
	}
	c := &cached{name: name.Name, plan: n, fingerprint: plan.Fingerprint(n), options: o}
	if at := slices.IndexFunc(s.caches, func(other *cached) bool { return other.holds(n, c.fingerprint) }); at >= 0 {
		slog.Warn("this is already cached", "table", name.Name, "as", s.caches[at].name)
		return s.caches[at], nil
	}
	s.caches = append(s.caches, c)
	return c, nil
}

func (s *Session) cacheTable(ctx context.Context, statement *syntax.Cache) error {
	o, err := cacheOptions(statement.Options)
	if err == nil && statement.Query != nil {
		view := &syntax.Alias{Ident: statement.Ident, Of: statement.Query}
		err = s.catalog.createView(&syntax.CreateView{Create: syntax.Create{Ident: statement.Ident}, Query: view})
	}
	if err != nil {
		return err
	}
	c, err := s.addCache(statement.Ident, &syntax.Table{Ident: statement.Ident}, o)
	if err != nil || statement.Lazy {
		return err
	}
	if err := s.fill(ctx, c); err != nil {
		s.dropCaches(func(other *cached) bool { return other == c })
		return err
	}
	return nil
}

var levels = map[string]rdd.Level{"MEMORY_AND_DISK": rdd.MemoryThenDisk, "MEMORY_ONLY": rdd.InMemory, "DISK_ONLY": rdd.OnDisk}

func cacheOptions(written []syntax.Option) (cache.Options, error) {
	o := cache.Defaults
	for _, option := range written {
		var err error
		switch text := option.Value.Text; option.Name {
		case "batch_rows":
			o.Rows, err = strconv.Atoi(text)
		case "batch_bytes":
			o.Bytes, err = strconv.Atoi(text)
		case "compression":
			o.Compressed, err = strconv.ParseBool(text)
		case "storagelevel":
			o.Level = levels[strings.ToUpper(text)]
			if o.Level == 0 {
				return o, errorAt(option.Pos, "'storageLevel' must be one of %s", strings.Join(slices.Sorted(maps.Keys(levels)), ", "))
			}
		default:
			known := []string{"batch_rows", "batch_bytes", "compression", "storageLevel"}
			return o, errorAt(option.Pos, "CACHE TABLE has no option '%s'%s", option.Name, hintOrList(option.Name, known))
		}
		if limit := 1 << 28; err != nil || min(o.Rows, o.Bytes) < 1 || max(o.Rows, o.Bytes) > limit {
			return o, errorAt(option.Pos, "'batch_rows' and 'batch_bytes' are numbers from 1 to %d, and 'compression' is true or false", limit)
		}
	}
	return o, nil
}

func (s *Session) fill(ctx context.Context, c *cached) error {
	blocks, err := s.load(ctx, c)
	if err != nil {
		return err
	}
	sizes, err := rdd.NewAction(blocks, "fill", func(_ *rdd.Task, in rdd.Partition[*cache.Block]) (size int, err error) {
		err = in.Each(func(b *cache.Block) error { size += b.Size(); return nil })
		return size, err
	}).Run(ctx)
	c.bytes = 0
	for _, size := range sizes {
		c.bytes += size
	}
	return err
}

func (s *Session) load(ctx context.Context, c *cached) (*cache.Blocks, error) {
	if c.blocks != nil {
		return c.blocks, nil
	}
	q, err := exec.NewQuery(ctx, s.rc)
	if err != nil {
		return nil, err
	}
	rows, err := q.Build(ctx, plan.MapInputs(c.plan, s.useCaches))
	if err != nil {
		q.Close()
		return nil, err
	}
	c.query, c.blocks = q, cache.Store(rows, c.name, expr.Schema(c.plan.Columns()), c.options)
	return c.blocks, nil
}

// useCaches replaces each largest part of an analysed plan that is cached.
func (s *Session) useCaches(n plan.Node) plan.Node {
	if len(s.caches) == 0 {
		return n
	}
	fingerprint := plan.Fingerprint(n)
	for _, c := range s.caches {
		if c.holds(n, fingerprint) {
			load := func(ctx context.Context) (*cache.Blocks, error) { return s.load(ctx, c) }
			return &plan.Cached{Name: c.name, Load: load, All: n.Columns(), Out: n.Columns(), Of: c.plan}
		}
	}
	return plan.MapInputs(n, s.useCaches)
}

// cacheStatus returns the column "cached" of SHOW TABLES.
func (s *Session) cacheStatus(name string) string {
	switch at := slices.IndexFunc(s.caches, func(c *cached) bool { return strings.EqualFold(c.name, name) }); {
	case at < 0:
		return "no"
	case s.caches[at].bytes > 0:
		return strconv.Itoa(s.caches[at].bytes) + " bytes"
	}
	return "yes"
}
