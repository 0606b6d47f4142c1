package capture_test

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"math/big"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/streamd/streamd/internal/capture"
)

type operator string

func (o operator) String() string { return string(o) }

type model struct {
	flag    bool // which padding follows
	weights []float64
	calls   atomic.Int64
}

func (m *model) predict() any { return m.weights }

type predictor interface{ predict() any }

type node struct {
	next *node
	n    int
}

func capturing[T any](value T) func() any { return func() any { return value } }

// compare builds a function as the driver would with the number 0, and as a worker would with its own.
func compare(build func(n int) any, worker int) error {
	first := new(capture.Tracker).Watch(operator("map"), build(0))
	return new(capture.Tracker).Watch(operator("map"), build(worker)).Compare(first.Prints())
}

func TestValuesThatDifferAreNamed(t *testing.T) {
	for want, build := range map[string]func(n int) any{
		"type int that the function at capture_test.go:": func(n int) any { return func() int { return n } },
		"type float64": func(n int) any {
			var assigned float64
			f := func() float64 { return assigned }
			assigned = float64(n)
			return f
		},
		"type map[string]int": func(n int) any {
			ids := map[string]int{}
			for i := range 100 {
				ids[fmt.Sprint(i)] = (i + n) % 100
			}
			return func(word string) int { return ids[word] }
		},
		"type time.Time": func(n int) any {
			start := time.Unix(0, int64(n))
			return func() time.Time { return start }
		},
		"type string": func(n int) any {
			text := fmt.Sprint(n)
			inner := func() string { return text }
			return struct{ f func() string }{func() string { return inner() + "!" }}
		},
		"type big.Int": func(n int) any {
			number := big.NewInt(int64(n))
			return func() any { return number }
		},
		"function capture_test.(*model).predict": func(n int) any { return (&model{flag: true, weights: []float64{1, float64(n)}}).predict },
		"type []capture_test.predictor": func(n int) any {
			models := []predictor{nil, &model{weights: []float64{float64(n)}}}
			return func() any { return models }
		},
		"the choice of the function strings.ToLower": func(n int) any { return []any{strings.ToUpper, strings.ToLower}[n%2] },
		"its argument of type int":                   func(n int) any { return n },
	} {
		err := compare(build, 1)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
		err = compare(build, 0)
		if err != nil {
			t.Errorf("with equal values: %v", err)
		}
	}
}

func TestHandlesRaiseNoAlarm(t *testing.T) {
	for name, build := range map[string]func(n int) any{
		"files and loggers": func(n int) any {
			out, file := []io.Writer{os.Stdout, io.Discard}[n], []*os.File{os.Stdout, os.Stderr}[n]
			log, ctx := slog.New(slog.NewTextHandler(out, nil)).With("n", n), context.WithValue(t.Context(), operator("n"), n)
			return func() { fmt.Fprint(out, file, log, ctx) }
		},
		"atomic counters": func(n int) any {
			m := &model{}
			m.calls.Add(int64(n))
			return m.predict
		},
		"a cache beside a lock": func(n int) any {
			var mu sync.Mutex
			cache := map[int]int{n: n}
			return func() {
				mu.Lock()
				defer mu.Unlock()
				clear(cache)
			}
		},
		"lazy values": func(n int) any {
			pattern, replacer, once := regexp.MustCompile("a+"), strings.NewReplacer("a", "b"), sync.OnceValue(time.Now)
			f := func() any { return fmt.Sprint(pattern.MatchString("a"), replacer.Replace("a"), once()) }
			for range n {
				f()
			}
			return f
		},
		"spare capacity": func(n int) any {
			numbers := []int{7, n}[:1]
			return func() []int { return numbers }
		},
		"a cycle": func(int) any {
			ring := &node{n: 1}
			ring.next = ring
			return func() any { return ring }
		},
		"a type parameter": func(n int) any { return capturing([]*os.File{os.Stdout, os.Stderr}[n]) },
	} {
		err := compare(build, 1)
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestOnlyAChangeOutsideTasksIsAnError(t *testing.T) {
	var tracker capture.Tracker
	factors, calls := []int{2}, 0
	f := func() int {
		calls++
		return factors[0]
	}
	watches := []*capture.Watch{tracker.Watch(operator("map"), f)}
	action := func() error {
		end, err := tracker.Begin(watches)
		defer end()
		f()
		return err
	}
	for range 3 {
		err := action()
		if err != nil {
			t.Fatal(err)
		}
		calls += 10
	}
	factors[0] = 3
	for range 2 {
		err := action()
		if err == nil || !strings.Contains(err.Error(), "type []int") {
			t.Fatalf("got %v", err)
		}
	}
}

func BenchmarkWatch(b *testing.B) {
	for _, size := range []int{10, 1_000_000} {
		ids := map[string]int{}
		for i := range size {
			ids[fmt.Sprint(i)] = i
		}
		b.Run(fmt.Sprint("a map of ", size), func(b *testing.B) {
			for b.Loop() {
				new(capture.Tracker).Watch(operator("map"), func(word string) int { return ids[word] })
			}
		})
	}
}
