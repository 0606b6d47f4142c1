package storagetest

import (
	"context"
	"errors"
	"io"
	"sync/atomic"

	"github.com/streamd/streamd/internal/storage"
)

// ErrCrash is the error of each change to a tree that has crashed.
var ErrCrash = errors.New("crash")

// Crashing returns a tree whose changes all fail after the given number of steps. Each change has two
// steps: one just before it, and one just after.
func Crashing(tree storage.Tree, steps int) storage.Tree {
	c := &crashing{Tree: tree}
	c.steps.Store(int64(steps))
	return c
}

type crashing struct {
	storage.Tree
	steps atomic.Int64
}

func (c *crashing) around(change func() error) error {
	if c.steps.Add(-1) < 0 {
		return ErrCrash
	}
	err := change()
	if c.steps.Add(-1) < 0 {
		return ErrCrash
	}
	return err
}

func (c *crashing) Create(ctx context.Context, name string, write func(io.Writer) error) error {
	return c.around(func() error { return c.Tree.Create(ctx, name, write) })
}

func (c *crashing) Remove(ctx context.Context, name string) error {
	return c.around(func() error { return c.Tree.Remove(ctx, name) })
}

func (c *crashing) Move(ctx context.Context, from, to string) error {
	return c.around(func() error { return c.Tree.Move(ctx, from, to) })
}
