package engine

import (
	"context"

	"github.com/streamd/streamd/rdd"
	"github.com/streamd/streamd/stream/ledger"
)

// Remember stores a memo in the checkpoint once this program runs. The program's memos replace all those of the previous
// program. Use it for what a declaration must work out only once, such as inferred columns.
func (p *Pipeline) Remember(key, value string) {
	if p.memos == nil {
		p.memos = map[string]string{}
	}
	p.memos[key] = value
}

// Recall returns a memo of the program that last ran on the checkpoint.
func (p *Pipeline) Recall(key string) (value string, ok bool) {
	if p.recalled == nil {
		memos, err := rdd.Outside(p.rc, func() (map[string]string, error) {
			h, err := ledger.ReadHistory(context.Background(), p.options.Checkpoint)
			if h.Checkpoint == nil {
				return nil, err
			}
			return h.Checkpoint.Memos, err
		})
		p.Fail(err)
		p.recalled = &memos
	}
	value, ok = (*p.recalled)[key]
	return value, ok
}

// recalling returns a program whose declaration recalls these memos instead of those of the last checkpoint.
func (program Program) recalling(memos map[string]string) Program {
	declare := program.Declare
	program.Declare = func(p *Pipeline, text string) error {
		p.recalled = &memos
		return declare(p, text)
	}
	return program
}
